import pytest

from tests.support import build_library


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """One real build that spills, with two kernels that share a function, and a lookup."""
    shape = {"m": 16, "n": 64, "k": 8}
    return build_library(
        tmp_path_factory.mktemp("build"),
        "x86_64-avx2",
        {"product": shape, "twin": shape, "scaled": {"m": 2, "n": 8, "k": 2, "alpha": 3}},
        {"gemm_tile_size": "8:1:4"},
        sweeps={"all": ["product", "scaled"]},
    )

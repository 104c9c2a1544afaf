"""Wrong kernels that a careless choice of inputs, counts or tolerances would pass."""

import pytest

from orchestrator.codegen.matmul import loops
from orchestrator.kernels.spec import load_spec
from orchestrator.verify.inputs.counts import counts_for
from tests.marks import slow
from tests.support import build_library
from tests.verify.tamper import reasons, substitute, verify

HOST = "x86_64-sse2"
# What is compiled, and what the manifest then claims instead.
CLAIMS = {
    "long_k": ({"m": 2, "n": 2, "k": 131072, "alpha": 0.25}, {"alpha": 0.5}),
    "longest_k": ({"m": 1, "n": 1, "k": 1 << 20, "alpha": 7}, {"alpha": 1}),
    "nearly": ({"m": 1, "n": 2, "k": 131072, "alpha": 0.3}, {"alpha": 0.30001}),
    "blocked": ({"m": 48, "n": 48, "k": 8192, "alpha": 0.3, "beta": 0.7}, {"alpha": 0.3001}),
    "tanh": ({"m": 1, "n": 4, "k": 4096, "alpha": 3, "activation": "tanh"}, {"alpha": 1}),
    "sigmoid": ({"m": 1, "n": 1, "k": 1024, "alpha": 3, "activation": "sigmoid"}, {"alpha": 2.99}),
    "huge": ({"m": 2, "n": 2, "k": 9, "alpha": 3e38, "activation": "tanh"}, {"alpha": -3e38}),
    **{
        f"relu{i}": ({"m": 1, "n": 1, "k": 9, "alpha": -3, "activation": "relu"}, {"alpha": -2})
        for i in range(24)
    },
}


@pytest.mark.slow
def test_a_kernel_that_computes_something_else_fails(tmp_path):
    folder, made = build_library(tmp_path, HOST, {name: c[0] for name, c in CLAIMS.items()})
    assert reasons(verify(folder, made)) == dict.fromkeys(CLAIMS)
    claimed = [k.model_copy(update={"spec": k.spec | CLAIMS[k.name][1]}) for k in made.kernels]
    found = reasons(verify(folder, made.model_copy(update={"kernels": claimed})))
    assert [name for name, reason in found.items() if "expected" not in (reason or "")] == []


@pytest.mark.parametrize(("skipped", "status"), [slow(-1, "passed"), (777_777, "failed")])
def test_each_term_of_a_long_sum_counts(tmp_path, skipped, status):
    built = build_library(
        tmp_path, HOST, {"r": {"op": "reduce", "fn": "sum", "shape": [4, 1 << 20]}}
    )
    source = f"""void demo_r(const float *x, float *y) {{
        double sum = 0;
        for (int i = 0; i < 4 << 20; i++) if (i != {skipped}) sum += x[i];
        *y = sum;
    }}"""
    assert verify(built[0], substitute(*built, source)).verification.status == status


@pytest.mark.parametrize(
    ("spec", "options"),
    [
        ({"m": "runtime", "n": 8, "k": 4}, {"gemm_tile_size": "5:1:1"}),
        (
            {"m": 1, "n": "runtime", "k": 2},
            {"gemm_tile_size": "1:1:32", "min_vectorization_width": 16},
        ),
    ],
)
def test_the_main_tile_of_a_run_time_size_runs(tmp_path, monkeypatch, spec, options):
    finish, largest = loops.finish_tile, []

    def forgets_the_main_tile(vectors, at, product, tile, sums):
        size = tile.rows if spec["m"] == "runtime" else tile.columns
        largest.append(size)
        if size < max(largest):
            finish(vectors, at, product, tile, sums)

    monkeypatch.setattr(loops, "finish_tile", forgets_the_main_tile)
    folder, made = build_library(tmp_path, HOST, {"mm": spec}, options)
    assert made.kernels[0].count_span == max(largest)
    assert f" = {max(largest)}, small integers" in verify(folder, made).verification.reason


def test_counts_cover_all_code_but_keep_within_a_leading_dimension():
    large = {"op": "gemm", "m": 4096, "n": "runtime", "k": 4096}
    assert counts_for(load_spec(large), 24) == [0, 1, 2, 3, 4, 8, 15, 16, 24, 71]
    assert counts_for(load_spec(large | {"ldb": 50}), 24)[-2:] == [24, 50]

"""The instruction sets that are measured."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class IsaSetting:
    """The target, compiler flags and variables that limit orch and every peer to one ISA."""

    title: str
    target: str
    compiler_flags: tuple[str, ...]
    environment: Mapping[str, str]


ISA_SETTINGS = {
    "avx2": IsaSetting(
        "AVX2",
        "x86_64-avx2",
        ("-march=haswell",),
        # OpenBLAS crashes when it is told its core and not the size of the L2 cache.
        {"LIBXSMM_TARGET": "hsw", "OPENBLAS_CORETYPE": "Haswell", "OPENBLAS_L2_SIZE": "512"},
    ),
    "avx512": IsaSetting(
        "AVX-512",
        "x86_64-avx512",
        ("-march=skylake-avx512", "-mprefer-vector-width=512"),
        {"LIBXSMM_TARGET": "skx", "OPENBLAS_CORETYPE": "SkylakeX"},
    ),
}

"""The instruction sets that are measured."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from orchestrator.target import catalog
from orchestrator.verify.runners.native import runs_natively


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


def with_dot_products(isa: IsaSetting) -> IsaSetting:
    """With the instructions for int8 that extend it, if this CPU has them."""
    vnni = replace(isa, title="AVX-512 VNNI", target="x86_64-avx512vnni")
    is_extended = isa == ISA_SETTINGS["avx512"] and runs_natively(catalog.load(vnni.target))
    return vnni if is_extended else isa

"""The instruction sets that are measured, and a description of the host's CPU."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path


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


def describe_cpu() -> str:
    text = Path("/proc/cpuinfo").read_text("utf-8")
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", text, re.MULTILINE))
    name, family, model = (fields.get(key, "?") for key in ("model name", "cpu family", "model"))
    return f"{name} (family {family}, model {model})"

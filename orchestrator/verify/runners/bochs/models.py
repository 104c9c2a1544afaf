"""Bochs's CPU models, and the weakest of them that runs a target."""

from itertools import accumulate
from operator import or_

from orchestrator.target.model import Architecture, Target
from orchestrator.verify.runners.base import CannotRunError
from orchestrator.verify.runners.cpus import needed_features, qemu_cpu

# Each of Intel's has the features of the one before it, and these. The older models are
# left out, since their features differ between versions of Bochs.
_INTEL = {
    "core2_penryn_t9600": {"sse3", "sahf", "ssse3", "sse4.1"},
    "corei5_lynnfield_750": {"sse4.2", "popcnt"},
    "corei7_sandy_bridge_2600k": {"avx"},
    "corei7_ivy_bridge_3770k": {"f16c"},
    "corei7_haswell_4770": {"avx2", "fma", "bmi", "bmi2", "lzcnt", "movbe"},
    "broadwell_ult": {"adx"},
    "corei7_skylake_x": {"avx512f", "avx512dq", "avx512cd", "avx512bw", "avx512vl"},
    "corei3_cnl": {"avx512ifma", "avx512vbmi"},
    "corei7_icelake_u": {"avx512vnni", "avx512vbmi2", "avx512bitalg", "avx512vpopcntdq", "gfni"}
    | {"avx512vp2intersect"},  # Unlike a real Ice Lake.
}
MODELS: dict[str, frozenset[str]] = dict(
    zip(_INTEL, accumulate(map(frozenset, _INTEL.values()), or_), strict=True)
)
"""Each model's features, of those that `needed_features` knows. The weakest comes first."""


def needs_bochs(target: Target) -> bool:
    """Whether it is for an x86 CPU that QEMU does not emulate."""
    try:
        qemu_cpu(target)
    except CannotRunError:
        return target.architecture is Architecture.X86_64
    return False


def bochs_model(target: Target) -> str:
    """The weakest model for the target, so that the instructions of later ones fault."""
    if target.architecture is not Architecture.X86_64:
        raise CannotRunError("Bochs emulates only x86")
    needed = needed_features(target)
    for model, features in MODELS.items():
        if needed <= features:
            return model
    lacking = needed.difference(*MODELS.values())
    raise CannotRunError(f"Bochs's Intel CPUs lack {', '.join(sorted(lacking))}")


def bochs_features(target: Target) -> frozenset[str]:
    """The features, of those that variants test for, that Bochs's CPU for the target reports."""
    return MODELS[bochs_model(target)]

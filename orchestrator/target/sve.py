"""AArch64's Scalable Vector Extension, at a vector length that is fixed at build time."""

from collections.abc import Sequence
from dataclasses import replace

from orchestrator.fields import Mistake
from orchestrator.target.model import CpuFacts

VECTOR_BITS = (128, 256, 512)

_WIDER_THAN_NEON = {"neoverse-v1": 256, "a64fx": 512, "fujitsu-monaka": 256}
"""LLVM does not know how long a CPU's vectors are. All others have 128 bits."""


def vector_bits(
    asked: int | None, cpu: str, written: Sequence[str], enabled: frozenset[str]
) -> int | None:
    """None without SVE. `written` and `enabled` are the target's features."""
    if "sve" in enabled:
        return asked or _WIDER_THAN_NEON.get(cpu, 128)
    if asked and "-sve" not in written:
        mend = "leave it out, or on AArch64 add +sve to features"
        raise Mistake("expected this key only for a CPU with SVE", mend, "sve_vector_bits")
    return None


def with_sve(neon: CpuFacts, bits: int) -> CpuFacts:
    """A multiply-add picks its lane in each 128 bits separately, which is no use for wider
    vectors."""
    facts = replace(neon, has_masks=True, has_predicates=True)
    if bits == 128:
        return facts
    return replace(facts, register_bytes=bits // 8, multiplies_by_lane=False, broadcast_reach=64)

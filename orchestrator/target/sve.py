"""AArch64's Scalable Vector Extension, at a vector length that is fixed at build time."""

from collections.abc import Sequence
from dataclasses import replace

from orchestrator.fields import Mistake
from orchestrator.target.model import Target

VECTOR_BITS = (128, 256, 512)

_WIDER_THAN_NEON = {"neoverse-v1": 256, "a64fx": 512, "fujitsu-monaka": 256}
"""LLVM does not know how long a CPU's vectors are. All others have 128 bits."""


def withheld(triple: str, asked: Sequence[str], enabled: frozenset[str]) -> list[str]:
    """A CPU's name is enough only on Linux and bare metal. Most phones have SVE turned off, and
    other systems came to it late, so there it has to be asked for."""
    is_usual = triple.split("-")[2] in ("linux", "none") and "android" not in triple
    is_asked_for = any(each.startswith("+sve") for each in asked)
    return ["sve"] if "sve" in enabled and not is_usual and not is_asked_for else []


def _vector_bits(asked: int | None, target: Target) -> int | None:
    """None without SVE."""
    if "sve" not in target.enabled_features:
        if asked and not {"-sve", "-neon", "-fullfp16"}.intersection(target.features):
            mend = "leave it out, or on AArch64 add +sve to features"
            raise Mistake("expected this key only for a CPU with SVE", mend, "sve_vector_bits")
        return None
    if target.is_bare_metal or target.is_linux:
        return asked or _WIDER_THAN_NEON.get(target.cpu, 128)
    if asked not in (None, 128):
        what = "128, since only on Linux and bare metal can a library test the CPU's vector length"
        mend = "code for 128 bits is right at every length"
        raise Mistake(f"expected {what}", mend, "sve_vector_bits")
    return 128


def with_sve(target: Target, asked_bits: int | None) -> Target:
    """The target as it is, unless it has SVE."""
    bits = _vector_bits(asked_bits, target)
    if bits is None:
        return target
    facts = replace(target.facts, has_masks=True, has_scalable_masks=True)
    if bits > 128:
        facts = replace(facts, register_bytes=bits // 8, broadcast_reach=64, shuffle_cost=1.5)
    return replace(target, facts=facts, sve_vector_bits=bits)

"""How AArch64 code finds out what it may use: the CPU's ID registers, and SVE's vector length.

Only a kernel can read these registers. Linux answers for them since 4.11, with what all cores have
and it has turned on. Firmware reads them itself.
"""

from enum import Enum
from typing import NamedTuple

from orchestrator.fields import Mistake
from orchestrator.target.model import Target

BASELINE = "aarch64-neon"


class Register(Enum):
    """ID_AA64PFR0_EL1 and so on, each as the operands op0, op1, CRn, CRm and op2 of `mrs`."""

    PFR0 = (3, 0, 0, 4, 0)
    ZFR0 = (3, 0, 0, 4, 4)
    ISAR0 = (3, 0, 0, 6, 0)
    ISAR1 = (3, 0, 0, 6, 1)
    ISAR2 = (3, 0, 0, 6, 2)
    ISAR3 = (3, 0, 0, 6, 3)


class Field(NamedTuple):
    """Four bits of a register, whose value grows with each version of an extension."""

    register: Register
    shift: int
    least: int = 1


FIELD_MASK = 0xF

FIELDS = {
    "fullfp16": [Field(Register.PFR0, 20)],
    "sve": [Field(Register.PFR0, 32)],
    "sve2": [Field(Register.ZFR0, 0)],
    "sve2p1": [Field(Register.ZFR0, 0, least=2)],
    "sve-bitperm": [Field(Register.ZFR0, 16)],
    "sve-sha3": [Field(Register.ZFR0, 32)],
    "sha3": [Field(Register.ISAR0, 32)],
    "dotprod": [Field(Register.ISAR0, 44)],
    "pauth": [Field(Register.ISAR1, 4), Field(Register.ISAR1, 8), Field(Register.ISAR2, 12)],
    "complxnum": [Field(Register.ISAR1, 16)],
    "fptoint": [Field(Register.ISAR1, 32)],
    "i8mm": [Field(Register.ISAR1, 52)],
    "mops": [Field(Register.ISAR2, 16)],
    "cssc": [Field(Register.ISAR2, 52)],
    "faminmax": [Field(Register.ISAR3, 4)],
}
"""By LLVM's names, the extensions that it may use unasked. Any one of the fields shows that the CPU
has it. A CPU's name brings many more, which only intrinsics, atomics or operating systems use."""

_UNTESTABLE = frozenset({"cmpbr", "fprcvt", "sve2p2", "sve2p3"})

# LLVM turns these on with the feature on the left, but clang does not always list them.
# A feature comes before all that it brings.
_BRINGS = {
    "v9.7a": ("v9.6a", "fprcvt"),
    "v9.6a": ("v9.5a", "cmpbr"),
    "v9.5a": ("v9.4a",),
    "v9.4a": ("v9.3a", "v8.9a"),
    "v9.3a": ("v9.2a", "v8.8a"),
    "v9.2a": ("v9.1a", "v8.7a"),
    "v9.1a": ("v9a", "v8.6a"),
    "v9a": ("v8.5a",),
    "v8.9a": ("v8.8a", "cssc"),
    "v8.8a": ("v8.7a", "mops"),
    "v8.7a": ("v8.6a",),
    "v8.6a": ("v8.5a", "i8mm"),
    "v8.5a": ("v8.4a", "fptoint"),
    "v8.4a": ("v8.3a", "dotprod"),
    "v8.3a": ("pauth", "complxnum"),
    "fp16fml": ("fullfp16",),
}


def length_feature(bits: int) -> str:
    """A vector length counts as a feature, so that one comparison of sets covers all needs."""
    return f"SVE at {bits} bits"


def extensions(target: Target) -> frozenset[str]:
    """Those in `FIELDS` that the target's code may use."""
    return _turned_on(target).intersection(FIELDS)


def tested_features(target: Target) -> frozenset[str]:
    bits = target.required_sve_bits
    return extensions(target).union([length_feature(bits)] if bits else [])


def untestable_features(target: Target) -> list[str]:
    return sorted(_turned_on(target) & _UNTESTABLE)


def system_obstacle(target: Target) -> str | None:
    """Other systems tell only through their libraries. On bare metal the registers do not say
    whether the firmware has turned SVE on."""
    if target.is_linux:
        return None
    return (
        "AArch64 variants on Linux or Android only, since elsewhere a library cannot safely test "
        f"the CPU by itself, but the triple is {target.triple}"
    )


def hazard(variant: Target) -> Mistake | None:
    return None


def features_in(registers: dict[Register, int], sve_bits: int) -> frozenset[str]:
    """The tested features of a CPU whose registers hold these values. 0 bits is no SVE."""
    found = frozenset(
        feature
        for feature, fields in FIELDS.items()
        if any(registers[each.register] >> each.shift & FIELD_MASK >= each.least for each in fields)
    )
    return found.union([length_feature(sve_bits)] if sve_bits else [])


def _turned_on(target: Target) -> frozenset[str]:
    """As in LLVM, the written features apply in order."""
    features = _with_brought(target.enabled_features)
    for each in target.features:
        name = frozenset([each[1:]])
        features = features | _with_brought(name) if each[0] == "+" else features - name
    # A later feature may have taken away one that an earlier one turned on.
    return features & _with_brought(target.enabled_features)


def _with_brought(features: frozenset[str]) -> frozenset[str]:
    for feature, brought in _BRINGS.items():
        if feature in features:
            features = features.union(brought)
    return features

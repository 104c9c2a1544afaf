"""How x86 code finds out what it may use: CPUID for the CPU, and XCR0 for the operating system."""

import re
from enum import IntEnum
from typing import NamedTuple

from orchestrator.fields import Mistake
from orchestrator.target.model import ObjectFormat, Target

BASELINE = "x86_64-sse2"


class Register(IntEnum):
    EAX = 0
    EBX = 1
    ECX = 2
    EDX = 3


class Word(NamedTuple):
    """One register of CPUID's answer."""

    leaf: int
    subleaf: int
    register: Register


EXTENDED_LEAVES = 0x8000_0000
OSXSAVE = (Word(1, 0, Register.ECX), 27)
"""Set if the system manages XCR0. Without it, reading XCR0 is an illegal instruction."""

# By LLVM's names, the extensions that it may use unasked. A CPU's name brings many more, which
# only an intrinsic or an operating system uses, and which virtual machines often hide.
_BITS = {
    Word(1, 0, Register.ECX): {"sse3": 0, "ssse3": 9, "fma": 12, "sse4.1": 19, "sse4.2": 20}
    | {"movbe": 22, "popcnt": 23, "avx": 28, "f16c": 29},
    Word(7, 0, Register.EBX): {"bmi": 3, "avx2": 5, "bmi2": 8, "avx512f": 16, "avx512dq": 17}
    | {"adx": 19, "avx512ifma": 21, "avx512cd": 28, "avx512bw": 30, "avx512vl": 31},
    Word(7, 0, Register.ECX): {"avx512vbmi": 1, "avx512vbmi2": 6, "gfni": 8, "avx512vnni": 11}
    | {"avx512bitalg": 12, "avx512vpopcntdq": 14},
    Word(7, 0, Register.EDX): {"avx512vp2intersect": 8, "avx512fp16": 23},
    Word(7, 1, Register.EAX): {"avxvnni": 4, "avx512bf16": 5, "avxifma": 23},
    Word(7, 1, Register.EDX): {"avxvnniint8": 4, "avxneconvert": 5, "avxvnniint16": 10},
    Word(EXTENDED_LEAVES + 1, 0, Register.ECX): {"sahf": 0, "lzcnt": 5, "sse4a": 6, "xop": 11}
    | {"fma4": 16, "tbm": 21},
}
_TESTED = frozenset(feature for bits in _BITS.values() for feature in bits)
_APX = {"ccmp", "cf", "egpr", "ndd", "nf", "ppx", "push2pop2", "zu"}
_XMM_AND_YMM_STATE, _MASK_AND_ZMM_STATE = 0b110, 0b1110_0000


def tested_features(target: Target) -> frozenset[str]:
    return target.enabled_features & _TESTED


def untestable_features(target: Target) -> list[str]:
    """Those that LLVM may use, but that have no bit above."""
    others = target.enabled_features - _TESTED
    return sorted(each for each in others if each in _APX or each.startswith("avx"))


def system_obstacle(target: Target) -> str | None:
    """Any program may run CPUID."""
    return None


def hazard(variant: Target) -> Mistake | None:
    """Before 12.2, macOS corrupts AVX-512's mask registers when it delivers a signal. Only a
    system library could tell its version, so the triple's minimum decides."""
    is_mac = variant.object_format is ObjectFormat.MACHO
    if is_mac and "avx512f" in variant.enabled_features and _macos_version(variant) < (12, 2):
        message = "expected a variant without AVX-512, which is not safe before macOS 12.2"
        mend = "add x86_64-avx2, or make the triple x86_64-apple-macos12.2"
        return Mistake(message, mend, "variants")
    return None


def _macos_version(target: Target) -> tuple[int, ...]:
    """Empty for the iOS simulator, whose triple does not say what it runs on."""
    found = re.search(r"-macosx?([\d.]+)", target.triple)
    return tuple(map(int, found[1].split("."))) if found else ()


def cpuid_masks(target: Target) -> dict[Word, int]:
    """The bits that must be set."""
    masks = {
        word: sum(1 << bit for feature, bit in bits.items() if feature in target.enabled_features)
        for word, bits in _BITS.items()
    }
    return {word: mask for word, mask in masks.items() if mask}


def xcr0_mask(target: Target) -> int:
    """The registers that the system must save when it switches threads."""
    features = target.enabled_features
    # macOS sets AVX-512's bits for a thread only once that has used AVX-512.
    if "avx512f" in features and target.object_format is not ObjectFormat.MACHO:
        return _XMM_AND_YMM_STATE | _MASK_AND_ZMM_STATE
    return _XMM_AND_YMM_STATE if "avx" in features else 0

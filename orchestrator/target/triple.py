"""Triples as toolchains spell them. LLVM takes a misspelt part for `unknown`, so we check each."""

import re
from collections.abc import Collection

from orchestrator.fields import Mistake, suggest
from orchestrator.target.aarch64 import AARCH64
from orchestrator.target.arm import ARM
from orchestrator.target.instruction_set import InstructionSet
from orchestrator.target.model import Architecture
from orchestrator.target.riscv import RISCV32, RISCV64
from orchestrator.target.systems import BARE_ENVIRONMENTS, SYSTEMS, System, without_version
from orchestrator.target.wasm import WASM32
from orchestrator.target.x86 import X86_64

INSTRUCTION_SETS = {
    each.architecture: each for each in (X86_64, AARCH64, ARM, RISCV64, RISCV32, WASM32)
}

_VENDORS = {"unknown", "none", "pc", "esp", "zephyr"}
_HARD_FLOAT = {"armv7hl", "armhf"}
"""Distributions say it in the architecture; LLVM reads it only from the environment."""


def parse_triple(text: str) -> tuple[InstructionSet, str]:
    """The instruction set, and the triple as architecture-vendor-system[-environment]."""
    if not re.fullmatch(r"[\w.]+(-[\w.]+){1,3}", text, re.ASCII):
        raise _mistake(f"a triple, got {text!r}", "write it like aarch64-linux-gnu")
    spelled = text.lower().replace("x86-64", "x86_64")
    first, *rest = re.sub(r"-mingw(32|64)?$", "-windows-gnu", spelled).split("-")
    instruction_set, prefix = _instruction_set(first)
    triple = "-".join([prefix, *_platform(rest, instruction_set.architecture)])
    return instruction_set, _with_hard_float(triple) if first in _HARD_FLOAT else triple


def leaves_profile_open(text: str, triple: str) -> bool:
    """One bare-metal `arm` toolchain serves Cortex-A, R and M, which share no code."""
    return text.lower().startswith(("arm-", "armhf-")) and triple.split("-")[2] == "none"


def _with_hard_float(triple: str) -> str:
    triple = re.sub(r"-linux$", "-linux-gnu", triple)
    return re.sub(r"-(?:(gnu|musl)(?:eabi)?|eabi)$", r"-\1eabihf", triple)


def _instruction_set(word: str) -> tuple[InstructionSet, str]:
    for each in INSTRUCTION_SETS.values():
        if re.fullmatch(each.spellings, word):
            return each, each.triple_prefix
        if each.versions and re.fullmatch(each.versions, word):
            return each, word
    known = ", ".join(
        name for each in INSTRUCTION_SETS.values() for name in (each.triple_prefix, *each.profiles)
    )
    mend = f"choose from {known}"
    if word.startswith("riscv"):
        mend = "write riscv32 or riscv64, and other extensions as features, such as [+f, -c]"
    raise _mistake(f"an architecture that orch supports, got {word!r}", mend)


def _platform(parts: list[str], architecture: Architecture) -> list[str]:
    systems = {name: each for name, each in SYSTEMS.items() if architecture in each.architectures}
    # The last match, because `none` is also a vendor: arm-none-linux-gnueabihf.
    found = [index for index, part in enumerate(parts) if without_version(part) in systems]
    if not found:
        if "none" in systems and parts[-1] in BARE_ENVIRONMENTS and set(parts[:-1]) <= _VENDORS:
            return ["unknown", "none", parts[-1]]
        raise _unknown_system(parts, architecture, systems)
    vendor, (name, *environment) = parts[: found[-1]], parts[found[-1] :]
    if name in _VENDORS and not _VENDORS.issuperset(vendor):
        raise _unknown_system(vendor, architecture, systems)
    system = systems[without_version(name)]
    name = _versioned(name, system, architecture)
    return [system.vendor, name, *_environment("-".join(environment), system)]


def _versioned(name: str, system: System, architecture: Architecture) -> str:
    if not re.fullmatch(r"[a-z]+(\d{1,3}(\.\d{1,2}){0,2})?", name):
        raise _mistake(f"a system and its version, got {name!r}", "write it like macos11.0")
    if name != without_version(name):
        return name
    later = system.unversioned_on_aarch64 if architecture is Architecture.AARCH64 else None
    return later or system.unversioned or name


def _environment(word: str, system: System) -> list[str]:
    if word and without_version(word) not in system.environments:
        mend = suggest(word, system.environments) if system.environments else "leave it out"
        raise _mistake(f"a known environment, got {word!r}", mend)
    return [word] if word else []


def _unknown_system(
    parts: list[str], architecture: Architecture, known: Collection[str]
) -> Mistake:
    others = {*_VENDORS, *(word for s in SYSTEMS.values() for word in (s.vendor, *s.environments))}
    word = next((part for part in parts[::-1] if without_version(part) not in others), parts[-1])
    what = f"a known system for {architecture}, got {word!r}"
    return _mistake(what, suggest(without_version(word), known))


def _mistake(what: str, suggestion: str) -> Mistake:
    return Mistake(f"expected {what}", suggestion, "triple")

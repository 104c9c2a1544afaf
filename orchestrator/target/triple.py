"""Triples as toolchains spell them. LLVM takes a misspelt part for `unknown`, so we check each."""

import re

from orchestrator.fields import Mistake, suggest
from orchestrator.target.aarch64 import AARCH64
from orchestrator.target.arm import ARM
from orchestrator.target.instruction_set import InstructionSet
from orchestrator.target.x86 import X86_64

INSTRUCTION_SETS = {each.architecture: each for each in (X86_64, AARCH64, ARM)}

_ELF_SYSTEMS = ("linux", "freebsd", "netbsd", "openbsd", "none")
_OTHER_FORMATS = {
    "Mach-O": {"apple", "darwin", "macos", "macosx", "ios", "tvos", "watchos", "macho"},
    "COFF": {"windows", "win", "mingw", "msvc", "cygwin", "uefi", "coff"},
}
_BARE_ENVIRONMENTS = ("elf", "eabi", "eabihf")
_ENVIRONMENTS = (
    *("gnu", "gnueabi", "gnueabihf", "musl", "musleabi", "musleabihf", "android", "androideabi"),
    *_BARE_ENVIRONMENTS,
)


def parse_triple(text: str) -> tuple[InstructionSet, str]:
    """The instruction set, and the triple as architecture-vendor-system[-environment]."""
    if not re.fullmatch(r"[\w.]+(-[\w.]+){1,3}", text, re.ASCII):
        raise _mistake(f"a triple, got {text!r}", "write it like aarch64-linux-gnu")
    first, *rest = text.lower().replace("x86-64", "x86_64").split("-")
    instruction_set, prefix = _instruction_set(first)
    for object_format, words in _OTHER_FORMATS.items():
        if words.intersection(map(_without_version, rest)):
            raise _mistake(
                f"a system with ELF objects; {text} needs {object_format}, not supported yet",
                f"choose a triple such as {first}-linux-gnu",
            )
    return instruction_set, "-".join([prefix, *_platform(rest)])


def _instruction_set(word: str) -> tuple[InstructionSet, str]:
    for each in INSTRUCTION_SETS.values():
        if re.fullmatch(each.spellings, word):
            return each, each.triple_prefix
        if each.versions and re.fullmatch(each.versions, word):
            return each, word
    known = ", ".join(each.triple_prefix for each in INSTRUCTION_SETS.values())
    raise _mistake(f"an architecture that orch supports, got {word!r}", f"choose from {known}")


def _platform(parts: list[str]) -> list[str]:
    # The last match, because `none` is also a vendor: arm-none-linux-gnueabihf.
    systems = [index for index, part in enumerate(parts) if _without_version(part) in _ELF_SYSTEMS]
    if not systems and parts[-1:] and parts[-1] in _BARE_ENVIRONMENTS and _is_vendor(parts[:-1]):
        return ["unknown", "none", parts[-1]]
    if not systems:
        word = parts[-2] if len(parts) > 1 else "".join(parts)
        raise _mistake(f"a known system, got {word!r}", suggest(word, _ELF_SYSTEMS))
    vendor, (system, *environment) = parts[: systems[-1]], parts[systems[-1] :]
    word = "-".join(environment)
    if environment and _without_version(word) not in _ENVIRONMENTS:
        raise _mistake(f"a known environment, got {word!r}", suggest(word, _ENVIRONMENTS))
    if not _is_vendor(vendor) and system == "none":
        raise _mistake(f"a known system, got {vendor[-1]!r}", suggest(vendor[-1], _ELF_SYSTEMS))
    return ["unknown", system, *environment]


def _is_vendor(parts: list[str]) -> bool:
    return set(parts) <= {"unknown", "none", "pc"}


def _without_version(part: str) -> str:
    return part.rstrip("0123456789.")


def _mistake(what: str, suggestion: str) -> Mistake:
    return Mistake(f"expected {what}", suggestion, "triple")

"""The calling conventions that the driver's trampolines follow.

Every argument is a pointer or a size_t. Apple's conventions differ in how they pack smaller
arguments on the stack, so they need no entry of their own.
"""

from dataclasses import dataclass

from orchestrator.target.model import Architecture, ObjectFormat, Target


@dataclass(frozen=True)
class Convention:
    name: str
    saved_words: tuple[str, ...]
    """The callee-saved registers in the trampoline's order. One of two words is listed twice."""
    flags: tuple[str, ...] = ()
    """The compiler flags that select this convention in the architecture's header."""


def _each(prefix: str, first: int, last: int, words: int = 1) -> tuple[str, ...]:
    return tuple(f"{prefix}{n}" for n in range(first, last + 1) for _ in range(words))


_SYSTEM_V = Convention("System V", ("rsp", "rbx", "rbp", *_each("r", 12, 15)))
_WINDOWS = Convention(
    "Windows x64",
    (*_SYSTEM_V.saved_words, "rsi", "rdi", *_each("xmm", 6, 15, words=2)),
    ("-DWINDOWS_CONVENTION",),
)
_AAPCS64 = Convention("AAPCS64", ("sp", *_each("x", 19, 29), *_each("d", 8, 15)))
_RESERVED_X18 = Convention(
    "AAPCS64 with x18 reserved", (*_AAPCS64.saved_words, "x18"), ("-DRESERVED_X18",)
)
_AAPCS = Convention("AAPCS", ("sp", *_each("r", 4, 11), *_each("d", 8, 15, words=2)))
_RISCV = ("sp", *_each("s", 0, 11), "gp", "tp")
_WASM = Convention("WebAssembly's C ABI", ("__stack_pointer",))


def _riscv(target: Target) -> Convention:
    """The ABI's last letter says how much of each floating-point register a callee saves."""
    abi = target.abi or ""
    words = {"f": 1, "d": 8 // target.architecture.pointer_bytes}.get(abi[-1], 0)
    return Convention(f"RISC-V {abi}", (*_RISCV, *_each("fs", 0, 11, words)))


def convention_of(target: Target) -> Convention:
    match target.architecture:
        case Architecture.X86_64:
            return _WINDOWS if target.object_format is ObjectFormat.COFF else _SYSTEM_V
        case Architecture.AARCH64:
            is_reserved = (
                target.object_format is not ObjectFormat.ELF
                or "android" in target.triple
                or "reserve-x18" in target.enabled_features
            )
            return _RESERVED_X18 if is_reserved else _AAPCS64
        case Architecture.ARM:
            return _AAPCS
        case Architecture.RISCV64 | Architecture.RISCV32:
            return _riscv(target)
        case Architecture.WASM32:
            return _WASM

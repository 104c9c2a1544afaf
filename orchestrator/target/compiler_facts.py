"""What a C compiler's predefined macros say about the code that it makes.

The user's build compiles `probe_source()` with its own flags. Each fact that holds becomes the name
of a variable, because names stay legible in every object format, even with link-time optimisation.
The same source, through orch's own clang, tells a target's ABI and architecture version. Its
other needs come from its own features, because clang's macros overlook some that are taken away.
"""

import functools
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

from orchestrator import toolchain
from orchestrator.target import probe, riscv, sve
from orchestrator.target.model import Architecture, Target

# In these tables, the values are conditions for `#if`. Of the first two, the first match counts.
_ARCHITECTURES = {
    Architecture.X86_64: "(defined __x86_64__ || defined _M_X64) && !defined _M_ARM64EC",
    Architecture.AARCH64: "defined __aarch64__ || defined _M_ARM64",
    Architecture.ARM: "defined __arm__",
    Architecture.RISCV64: "defined __riscv && __riscv_xlen == 64",
    Architecture.RISCV32: "defined __riscv && __riscv_xlen == 32",
    Architecture.WASM32: "defined __wasm32__",
}
_SYSTEMS = {
    "WebAssembly": "defined __wasm__",
    # Before Linux, whose compilers define its macro even for firmware.
    "Cortex-M": "defined __ARM_ARCH_PROFILE && __ARM_ARCH_PROFILE == 'M'",
    "Android": "defined __ANDROID__",
    "Linux": "defined __linux__",
    "FreeBSD": "defined __FreeBSD__",
    "NetBSD": "defined __NetBSD__",
    "OpenBSD": "defined __OpenBSD__",
    "macOS": "defined __ENVIRONMENT_MAC_OS_X_VERSION_MIN_REQUIRED__",
    "iOS": "defined __ENVIRONMENT_IPHONE_OS_VERSION_MIN_REQUIRED__",
    "MinGW": "defined __MINGW32__",
    "Windows": "defined _WIN32",
    "unknown system": "defined __APPLE__ || defined __CYGWIN__",
    "bare metal": "1",
}
_CONVENTIONS = {
    "simulator": "defined __APPLE_EMBEDDED_SIMULATOR__",
    "big-endian": "defined __BYTE_ORDER__ && __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__",
    "32-bit pointers": "(defined __x86_64__ || defined __aarch64__) && defined __ILP32__",
    "hard float": "defined __arm__ && defined __ARM_PCS_VFP",
    "soft float": "(defined __arm__ && !defined __ARM_PCS_VFP) || defined __riscv_float_abi_soft",
    "single float": "defined __riscv_float_abi_single",
    "double float": "defined __riscv_float_abi_double",
    "16 registers": "defined __riscv_32e",
}


def _at_least(macro: str, value: int) -> str:
    return f"defined {macro} && {macro} >= {value}"


def _has_bit(macro: str, bit: int) -> str:
    return f"defined {macro} && ({macro} & {bit})"


_X86_WITHIN_AVX = ("SSE3", "SSSE3", "SSE4_1", "SSE4_2", "AVX")
_X86_OTHERS = (
    *("SSE4A", "FMA4", "AVX2", "AVXVNNI", "AVX512F", "AVX512VL", "AVX512BW", "AVX512DQ"),
    *("AVX512VNNI", "AVX512VBMI", "AVX512BF16", "AVX512FP16"),
)
_ARM_FPU = f"defined __arm__ && {_has_bit('__ARM_FP', 4)}"
_FPV5 = "FPv5"


class _Feature(NamedTuple):
    condition: str
    llvm_names: tuple[str, ...] = ()
    """A target has it if it has one of these. Without any, clang's macros say so."""


def _x86(name: str, condition: str) -> _Feature:
    return _Feature(condition, (name.lower().replace("_", "."),))


_FEATURES = {
    # MSVC has macros for AVX and later only. Every CPU with AVX2 has FMA too.
    **{name: _x86(name, f"defined __{name}__ || defined __AVX__") for name in _X86_WITHIN_AVX},
    **{name: _x86(name, f"defined __{name}__") for name in _X86_OTHERS},
    "FMA": _Feature(
        "defined __FMA__ || defined __AVX2__ || (defined __arm__ && defined __ARM_FEATURE_FMA)",
        ("fma", "vfp4d16sp"),
    ),
    "NEON": _Feature("defined __ARM_NEON || defined _M_ARM64", ("neon",)),
    **{
        name: _Feature(f"defined __ARM_FEATURE_{name}", (name.lower(),))
        for name in ("DOTPROD", "SVE", "SVE2")
    },
    **{
        f"{bits}-bit SVE": _Feature(
            f"defined __ARM_FEATURE_SVE_BITS && __ARM_FEATURE_SVE_BITS == {bits}"
        )
        for bits in sve.VECTOR_BITS
    },
    **{f"ARMv{n}": _Feature(f"defined __arm__ && {_at_least('__ARM_ARCH', n)}") for n in (6, 7, 8)},
    "DSP": _Feature("defined __arm__ && defined __ARM_FEATURE_DSP", ("dsp",)),
    "IDIV": _Feature("defined __arm__ && defined __ARM_FEATURE_IDIV", ("hwdiv", "hwdiv-arm")),
    "Thumb-2": _Feature(_at_least("__ARM_ARCH_ISA_THUMB", 2)),
    "an FPU": _Feature(_ARM_FPU, ("vfp2sp",)),
    "double precision": _Feature(f"defined __arm__ && {_has_bit('__ARM_FP', 8)}", ("fp64",)),
    _FPV5: _Feature(f"{_ARM_FPU} && defined __ARM_FPV5__", ("fp-armv8d16sp",)),
    "Helium": _Feature(_has_bit("__ARM_FEATURE_MVE", 1), ("mve",)),
    "Helium for floats": _Feature(_has_bit("__ARM_FEATURE_MVE", 2), ("mve.fp",)),
    **{
        f"extension {name}": _Feature(f"defined __riscv_{name}", (name,))
        for name in riscv.USED_EXTENSIONS
    },
    **{
        f"VLEN {bits}": _Feature(_at_least("__riscv_v_min_vlen", bits), (f"zvl{bits}b",))
        for bits in (256, 512, 1024)
    },
    "simd128": _Feature("defined __wasm_simd128__", ("simd128",)),
    "relaxed SIMD": _Feature("defined __wasm_relaxed_simd__", ("relaxed-simd",)),
}
# GCC has no macro for FPv5, but says it in the object's build attributes. After the tags for the
# CPU (texts, then numbers) comes Tag_FP_arch, 10, whose values 7 and 8 mean Armv8's FPU.
_FPV5_ATTRIBUTE = re.compile(
    rb"aeabi\0\x01.{4}(?:[\x04\x05\x43][^\0]*\0|[\x06-\x09].)*\x0a[\x07\x08]", re.DOTALL
)
_NAME = re.compile(rb"orch_on_(\w+?)_has_(\w+?)_END")


@dataclass(frozen=True)
class CompilerFacts:
    architecture: Architecture
    abi: tuple[str, ...]
    """The system and its conventions. Code links only with code that has the same."""
    features: frozenset[str]
    """The extensions of the instruction set that the code may use."""

    def __str__(self) -> str:
        return ", ".join([self.architecture, *self.abi])


def probe_source() -> str:
    """It is valid C and C++. A fat object has several architectures, so each name tells its own."""
    lines = ["/* Generated by orch, which reads the names in its object. It is never linked. */"]
    for number, (architecture, condition) in enumerate(_ARCHITECTURES.items()):
        lines.append(f"#{'elif' if number else 'if'} {condition}")
        lines.append(f"#define ORCH_NAME(fact) orch_on_{architecture}_has_##fact##_END")
    lines += ["#else", "#define ORCH_NAME(fact) orch_unknown_##fact", "#endif"]
    features = {fact: each.condition for fact, each in _FEATURES.items()}
    for fact, condition in (_SYSTEMS | _CONVENTIONS | features).items():
        name = f"ORCH_NAME({_word(fact)})"
        lines += [f"#if {condition}", f"extern char {name};", f"char {name} = 1;", "#endif"]
    return "\n".join(lines) + "\n"


def read_probe(compiled: bytes) -> list[CompilerFacts]:
    """The facts of each architecture in the probe's object. Empty if orch knows none of them."""
    words = defaultdict(set)
    for architecture, word in _NAME.findall(compiled):
        words[Architecture(architecture.decode())].add(word.decode())
    if Architecture.ARM in words and _FPV5_ATTRIBUTE.search(compiled):
        words[Architecture.ARM].add(_word(_FPV5))
    return [_facts(architecture, found) for architecture, found in sorted(words.items())]


@functools.cache
def facts_of(target: Target) -> CompilerFacts:
    """For a target with variants, those of the weakest."""
    arguments = (*probe.clang_flags(target), "-E", "-x", "c", "-")
    [facts] = read_probe(toolchain.run("clang", *arguments, source=probe_source()).stdout.encode())
    features = {
        fact
        for fact, (_, names) in _FEATURES.items()
        if (target.enabled_features.intersection(names) if names else fact in facts.features)
    }
    if bits := target.required_sve_bits:
        features.add(f"{bits}-bit SVE")
    return replace(facts, features=frozenset(features))


def _facts(architecture: Architecture, words: set[str]) -> CompilerFacts:
    systems, conventions, features = (
        [fact for fact in table if _word(fact) in words]
        for table in (_SYSTEMS, _CONVENTIONS, _FEATURES)
    )
    return CompilerFacts(architecture, (*systems[:1], *conventions), frozenset(features))


def _word(fact: str) -> str:
    return re.sub(r"\W", "_", fact)

import re
from fnmatch import fnmatch

import pytest

from orchestrator import toolchain
from orchestrator.dtypes import KERNEL_TYPES
from orchestrator.errors import UsageError
from orchestrator.fields import Mistake
from orchestrator.target import catalog
from orchestrator.target.model import Architecture
from orchestrator.target.probe import TargetMistakes, clang_flags, resolve
from orchestrator.target.triple import parse_triple

X86, AARCH64, ARM = "x86_64-linux-gnu", "aarch64-linux-gnu", "arm-linux-gnueabihf"
RISCV64 = "riscv64-linux-gnu"


def summary(target):
    """Lanes of f32, f64 and i32, registers, and whether it has FMA."""
    return (
        *map(target.facts.lanes, KERNEL_TYPES),
        target.facts.register_count,
        target.facts.has_fma,
    )


def test_the_catalog():
    assert {name: summary(catalog.load(name)) for name in catalog.names()} == {
        "x86_64-auto": (4, 2, 4, 16, False),
        "x86_64-sse2": (4, 2, 4, 16, False),
        "x86_64-avx2": (8, 4, 8, 16, True),
        "x86_64-avx512": (16, 8, 16, 32, True),
        "aarch64-neon": (4, 2, 4, 32, True),
        "armv7-neon": (4, 1, 4, 16, False),
        "x86_64-macos": (8, 4, 8, 16, True),
        "x86_64-windows": (8, 4, 8, 16, True),
        "aarch64-macos": (4, 2, 4, 32, True),
        "aarch64-ios": (4, 2, 4, 32, True),
        "aarch64-android": (4, 2, 4, 32, True),
        "cortex-m4": (1, 1, 1, 32, True),
        "wasm32-simd128": (4, 2, 4, 14, False),
        "x86_64-avx512vnni": (16, 8, 16, 32, True),
        "aarch64-auto": (4, 2, 4, 32, True),
        "aarch64-dotprod": (4, 2, 4, 32, True),
        "aarch64-windows": (4, 2, 4, 32, True),
        "aarch64-sve256": (8, 4, 8, 32, True),
        "aarch64-sve512": (16, 8, 16, 32, True),
        "riscv64-rvv": (8, 4, 8, 16, True),
        "riscv32-imc": (1, 1, 1, 32, False),
        "cortex-m0plus": (1, 1, 1, 8, False),
        "cortex-m7": (1, 1, 1, 32, True),
        "cortex-m55": (4, 1, 4, 8, True),
    }
    assert all(catalog.load(name).name == name for name in catalog.names())
    with pytest.raises(UsageError, match="did you mean 'armv7-neon'"):
        catalog.load("arm7-neon")


def named(*globs):
    return {name for name in catalog.names() if any(fnmatch(name, glob) for glob in globs)}


@pytest.mark.parametrize(
    ("fact", "names"),
    [
        ("has_masks", named("*avx512*", "*sve*", "*rvv", "*m55")),
        ("shuffles_displace_arithmetic", named("*avx512*")),
        ("multiplies_by_lane", named("aarch64*", "arm*") - named("*sve*")),
        ("multiplies_by_scalar", named("*rvv", "*m55")),
        ("flushes_subnormals", {"armv7-neon", "cortex-m55"}),
        ("has_memory_operands", named("x86_64*")),
        ("has_integer_multiply", named("*") - {"x86_64-sse2", "x86_64-auto"}),
        ("has_broadcast_load", named("*") - named("*sse2", "x86_64-auto", "cortex*", "riscv*")),
        ("emulated_types", {"cortex-m4", "cortex-m0plus", "riscv32-imc"}),
        ("needs_aligned_access", named("*m0plus", "riscv*")),
        ("names_registers", named("*") - {"wasm32-simd128"}),
    ],
)
def test_which_targets_have_a_fact(fact, names):
    assert {name for name in catalog.names() if getattr(catalog.load(name).facts, fact)} == names


@pytest.mark.parametrize(
    ("triple", "cpu", "features", "wanted"),
    [
        (X86, "sandybridge", [], (8, 4, 4, 16, False)),
        (X86, "ZNVER4", [], (16, 8, 16, 32, True)),
        (X86, None, ["+avx512vl"], (16, 8, 16, 32, True)),
        (X86, "x86-64-v4", ["-avx"], (4, 2, 4, 16, False)),
        (AARCH64, "cortex-a72", ["-neon"], (1, 1, 1, 32, True)),
        (ARM, "cortex-a7", [], (4, 1, 4, 16, True)),
        (ARM, "cortex-a53", [], (4, 1, 4, 16, True)),
        (ARM, "cortex-a9", ["+vfp4"], (4, 1, 4, 16, True)),
        (ARM, "cortex-a7", ["-d32"], (1, 1, 1, 16, True)),
        (ARM, "cortex-r5", ["+neon"], (4, 1, 4, 16, False)),
        (AARCH64, "neoverse-v1", [], (8, 4, 8, 32, True)),
        (AARCH64, "neoverse-v1", ["-sve"], (4, 2, 4, 32, True)),
        (AARCH64, "a64fx", [], (16, 8, 16, 32, True)),
        ("aarch64-pc-windows-msvc", "neoverse-v1", [], (4, 2, 4, 32, True)),
        ("arm-none-eabi", "cortex-m85", [], (4, 1, 4, 8, True)),
        ("arm-none-eabi", "cortex-m55", ["-mve.fp"], (1, 1, 4, 8, True)),
        ("arm-none-eabi", "cortex-m55", ["-mve"], (1, 1, 1, 32, True)),
        ("arm-none-eabi", "cortex-m55", ["-vfp2sp"], (1, 1, 1, 8, False)),
        ("arm-none-eabi", "cortex-m3", [], (1, 1, 1, 8, False)),
        (RISCV64, None, [], (1, 1, 1, 32, True)),
        (RISCV64, "spacemit-x60", [], (16, 8, 16, 16, True)),
        (RISCV64, "sifive-x280", [], (16, 8, 16, 32, True)),
        (RISCV64, "spacemit-x60", ["-v"], (1, 1, 1, 32, True)),
    ],
)
def test_facts_follow_the_cpu_and_features(triple, cpu, features, wanted):
    assert summary(resolve("x86_64-sse2", triple, cpu, features)) == wanted


@pytest.mark.parametrize(
    ("spelled", "normal"),
    [
        ("x86_64-pc-linux-gnu", "x86_64-unknown-linux-gnu"),
        ("amd64-linux-musl", "x86_64-unknown-linux-musl"),
        ("x86_64-redhat-linux", "x86_64-unknown-linux"),
        ("ARM64-linux-gnu", "aarch64-unknown-linux-gnu"),
        ("aarch64-none-elf", "aarch64-unknown-none-elf"),
        ("arm-none-linux-gnueabihf", "armv7-unknown-linux-gnueabihf"),
        ("armv7l-linux-gnueabi", "armv7-unknown-linux-gnueabi"),
        ("armv7hl-redhat-linux-gnueabi", "armv7-unknown-linux-gnueabihf"),
        ("armv7hl-suse-linux", "armv7-unknown-linux-gnueabihf"),
        ("armv7a-none-eabi", "armv7-unknown-none-eabi"),
        ("arm64-apple-macos", "arm64-apple-macosx11.0.0"),
        ("arm64-apple-macos13", "arm64-apple-macosx13.0.0"),
        ("x86_64-apple-darwin", "x86_64-apple-macosx10.14.0"),
        ("aarch64-apple-ios14.2-simulator", "arm64-apple-ios14.2.0-simulator"),
        ("x86_64-pc-windows-msvc", "x86_64-pc-windows-msvc"),
        ("x86_64-w64-mingw32", "x86_64-pc-windows-gnu"),
        ("aarch64-linux-android21", "aarch64-unknown-linux-android21"),
        ("thumbv7em-none-eabihf", "thumbv7em-unknown-none-eabihf"),
        ("wasm32-wasip1", "wasm32-unknown-wasip1"),
        ("thumbv6m-none-eabi", "thumbv6m-unknown-none-eabi"),
        ("riscv64gc-unknown-linux-gnu", "riscv64-unknown-linux-gnu"),
        ("riscv32-esp-elf", "riscv32-unknown-none-elf"),
        ("riscv32-unknown-elf", "riscv32-unknown-none-elf"),
        ("riscv32imc-unknown-none-elf", "riscv32-unknown-none-elf"),
    ],
)
def test_triples_as_toolchains_spell_them(spelled, normal):
    assert resolve("mine", spelled).triple == resolve("mine", normal).triple == normal


@pytest.mark.parametrize(("cpu", "fuses_f64"), [("cortex-m4", False), ("cortex-m7", True)])
def test_a_cortex_m_is_told_by_its_cpu(cpu, fuses_f64):
    target = resolve("mine", "arm-none-eabi", cpu)
    assert (target.is_thumb, target.is_bare_metal, target.facts.default_stack_bytes) == (
        True,
        True,
        1024,
    )
    assert [bool(target.facts.multiply_add(each, each)) for each in KERNEL_TYPES] == [
        True,
        fuses_f64,
        False,
    ]


@pytest.mark.parametrize(
    ("arguments", "key", "words"),
    [
        (("mips64-linux-gnu",), "triple", "architecture"),
        (("riscv32i-unknown-none-elf",), "triple", "as features"),
        (("arm-none-eabi", "cortex-m0+"), "cpu", "did you mean 'cortex-m0plus'"),
        (("arm-none-eabi", "cortex-m33+nofp"), "cpu", "-fpregs"),
        ((AARCH64, None, ["+nosve"]), "features", "'-sve'"),
        ((RISCV64, None, [], "ilp32"), "abi", "lp64"),
        ((RISCV64, None, ["-d"], "lp64d"), "abi", "lp64d"),
        ((RISCV64, None, ["+rva23u64"]), "features", "+v, +zba"),
        ((RISCV64, None, ["+v", "+zvl2048b"]), "features", "+zvl1024b"),
        ((RISCV64, None, ["-f"]), "features", "another feature"),
        ((RISCV64, "sifive-u74", ["-c"]), "features", "another feature"),
        ((AARCH64, None, [], None, 256), "sve_vector_bits", "add +sve"),
        (("aarch64-unknown-freebsd", "a64fx", [], None, 512), "sve_vector_bits", "only on Linux"),
        (("thumbv6m-none-eabihf",), "triple", "eabi"),
        (("aarch64_be-linux-gnu",), "triple", "architecture"),
        (("wasm64-unknown-unknown",), "triple", "architecture"),
        (("arm64-apple-macso13",), "triple", "did you mean 'macos'"),
        (("arm64-apple-macos13.",), "triple", "version"),
        (("x86_64-pc-windows-mscv",), "triple", "did you mean 'msvc'"),
        (("armv7-apple-ios",), "triple", "system for arm"),
        (("wasm32-linux",), "triple", "system for wasm32"),
        (("wasm32-wasi", None, ["+simd"]), "features", "'+simd128'"),
        (("x86_64-lnux-gnu",), "triple", "did you mean 'linux'"),
        (("arm-linux-gnueabhif",), "triple", "did you mean 'gnueabihf'"),
        (("x86_64-linux-gnux32",), "triple", "environment"),
        (("x86_64",), "triple", "a triple"),
        (("arm-none-eabi",), "cpu", "cpu: cortex-m4"),
        ((X86, "haswel"), "cpu", "did you mean 'haswell'"),
        ((X86, "native"), "cpu", "known x86_64 CPU"),
        ((X86, "pentium4"), "cpu", "suit the triple"),
        ((X86, None, ["+avx512"]), "features", "'+avx512f'"),
        ((X86, None, ["-sse2"]), "features", "SSE2"),
        ((X86, None, [], "ms"), "abi", "leave abi out"),
        ((AARCH64, None, ["+avx2"]), "features", "known aarch64 feature"),
        ((AARCH64, None, ["-fp-armv8"]), "features", "floating-point unit"),
        ((ARM, "cortex-m3"), "triple", "floating-point unit"),
        ((ARM, None, ["-fp64"]), "features", "double-precision"),
    ],
)
def test_mistakes(arguments, key, words):
    with pytest.raises(TargetMistakes) as caught:
        resolve("mine", *arguments)
    [mistake] = caught.value.mistakes
    assert mistake.key == key
    assert words in f"{mistake} {mistake.suggestion}"


@pytest.mark.parametrize("cpu", [None, "arm1176jzf-s", "cortex-r5", "cortex-a15", "cortex-a55"])
def test_a_resolved_triple_resolves_to_itself(cpu):
    target = resolve("mine", ARM, cpu)
    assert resolve("mine", target.triple, target.cpu) == target


def test_an_arm_triple_keeps_its_version():
    assert summary(resolve("mine", "armv6-linux-gnueabihf")) == (1, 1, 1, 16, False)


def test_clang_flags_carry_the_features():
    flags = clang_flags(resolve("mine", X86, "haswell", ["-fma"]))
    macros = toolchain.run("clang", *flags, "-dM", "-E", "-x", "c", "-").stdout.split()
    assert "__AVX2__" in macros
    assert "__FMA__" not in macros


def test_an_unknown_architecture_is_answered_with_all_that_work():
    with pytest.raises(Mistake) as refused:
        parse_triple("xtensa-none-elf")
    assert "Cortex-M" in refused.value.suggestion
    offered = re.sub(r" \(.*?\)", "", refused.value.suggestion).removeprefix("choose from ")
    found = {
        parse_triple(f"{name}-{'wasi' if 'wasm' in name else 'linux'}")[0].architecture
        for name in offered.split(", ")
    }
    assert found == set(Architecture)


@pytest.mark.parametrize(
    ("triple", "features", "letters", "abi"),
    [
        ("riscv64-linux-gnu", [], "acdfim", "lp64d"),
        ("riscv64-unknown-elf", ["-d", "-f"], "acim", "lp64"),
        ("riscv32-unknown-elf", [], "cim", "ilp32"),
        ("riscv32-unknown-elf", ["-c"], "im", "ilp32"),
        ("riscv32-unknown-elf", ["+a", "+f"], "acfim", "ilp32f"),
    ],
)
def test_a_risc_v_has_its_usual_extensions_and_the_abi_for_them(triple, features, letters, abi):
    target = resolve("mine", triple, None, features)
    assert "".join(sorted(each for each in target.enabled_features if len(each) == 1)) == letters
    assert target.abi == abi
    assert "relax" not in target.enabled_features

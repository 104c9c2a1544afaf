"""Which target suits a toolchain, as real compilers describe themselves."""

import subprocess

import pytest

from orchestrator.build_systems.toolchain_choice import choose_target
from orchestrator.errors import UsageError
from orchestrator.recipe.load import load_recipes
from orchestrator.target import catalog
from orchestrator.target.compiler_facts import facts_of, probe_source, read_probe

X86 = "[x86_64-sse2, x86_64-avx512, x86_64-avx2, x86_64-macos, x86_64-windows]"
ARM64 = "[aarch64-sve256, aarch64-dotprod, aarch64-neon, aarch64-android]"
CORTEX = "[cortex-m55, cortex-m7, cortex-m4, cortex-m0plus, armv7-neon]"
M = "arm-none-eabi-gcc -mcpu=cortex-m"
RV32 = "riscv64-unknown-elf-gcc -march=rv32"
CLANG_M = "clang --target=thumbv7em-none-eabihf -mcpu=cortex-m"


def own(cpu, feature, triple="thumbv7em-none-eabihf"):
    return f"[{{name: own, triple: {triple}, cpu: {cpu}, features: [{feature}]}}]"


@pytest.fixture
def choose(tmp_path, needs):
    def run(compiler, targets, option_set=None):
        needs(compiler.split()[0])
        (tmp_path / "probe.c").write_text(probe_source())
        flags = ["-Wall", "-Wextra", "-Wundef", "-pedantic", "-Werror", "-c", "probe.c"]
        subprocess.run([*compiler.split(), *flags], cwd=tmp_path, check=True)
        [toolchain] = read_probe((tmp_path / "probe.o").read_bytes())
        (tmp_path / "demo.yaml").write_text(
            f"targets: {targets}\noption_sets: {{a: {{}}, b: {{}}}}\n"
            "kernels: {mm: {op: gemm, m: 1, n: 1, k: 1}}"
        )
        [recipe] = load_recipes([tmp_path / "demo.yaml"])
        return choose_target(recipe, toolchain, option_set)

    return run


@pytest.mark.parametrize(
    ("compiler", "targets", "expected"),
    [
        ("gcc", X86, "x86_64-sse2"),
        ("g++ -mavx2 -flto", X86, "x86_64-avx2"),
        ("clang -march=skylake-avx512 -flto=thin", X86, "x86_64-avx512"),
        ("gcc", "[x86_64-sse2, x86_64-auto]", "x86_64-auto"),
        ("gcc -march=x86-64-v4", "[x86_64-auto, x86_64-avx512]", "x86_64-avx512"),
        ("clang --target=x86_64-pc-windows-msvc -mavx2", X86, "x86_64-windows"),
        ("clang --target=x86_64-apple-macos11 -mavx2", X86, "x86_64-macos"),
        ("clang --target=aarch64-linux-android24", ARM64, "aarch64-android"),
        ("aarch64-linux-gnu-gcc", ARM64, "aarch64-neon"),
        ("aarch64-linux-gnu-gcc -mcpu=neoverse-v1", ARM64, "aarch64-dotprod"),
        ("aarch64-linux-gnu-gcc -mcpu=neoverse-v1 -msve-vector-bits=256", ARM64, "aarch64-sve256"),
        (f"{M}4 -mfloat-abi=hard", CORTEX, "cortex-m4"),
        (f"{M}4 -mfloat-abi=softfp", CORTEX, "cortex-m0plus"),
        (f"{M}7 -mfloat-abi=hard", CORTEX, "cortex-m7"),
        (f"{M}7 -mfloat-abi=hard -mfpu=fpv5-sp-d16", CORTEX, "cortex-m4"),
        (f"{M}33 -mfloat-abi=hard", CORTEX, "cortex-m4"),
        (f"{M}55 -mfloat-abi=hard", CORTEX, "cortex-m55"),
        ("arm-linux-gnueabihf-gcc -mfpu=neon", CORTEX, "armv7-neon"),
        (f"{M}7 -mfloat-abi=hard -mfpu=fpv5-sp-d16", own("cortex-m7", "-fp64"), "own"),
        (f"{M}7 -mfloat-abi=hard -mfpu=fpv5-sp-d16 -flto", own("cortex-m7", "-fp64"), "own"),
        (f"{CLANG_M}7 -mfpu=fpv5-sp-d16 -flto", own("cortex-m7", "-fp64"), "own"),
        (f"{M}55+nomve -mfloat-abi=hard", own("cortex-m55", "-mve"), "own"),
        (f"{M}55+nomve.fp -mfloat-abi=hard", own("cortex-m55", "-mve.fp"), "own"),
        (f"{M}4 -mfloat-abi=soft", own("cortex-m4", "-fpregs", "thumbv7em-none-eabi"), "own"),
        (
            "aarch64-linux-gnu-gcc -mcpu=neoverse-n1",
            own("neoverse-v1", "-sve", "aarch64-linux-gnu"),
            "own",
        ),
        # From here on, the recipe has nothing that fits.
        (f"{M}4 -mfloat-abi=hard", "[cortex-m7]", "cortex-m4"),
        (f"{RV32}imac -mabi=ilp32", "[cortex-m7]", "riscv32-imc"),
        ("gcc", "[cortex-m7]", "x86_64-auto"),
        ("clang --target=arm64-apple-macos12", "[aarch64-ios]", "aarch64-macos"),
        ("clang --target=arm64-apple-ios14", "[aarch64-macos]", "aarch64-ios"),
        ("clang --target=wasm32-emscripten -msimd128", "[cortex-m7]", "wasm32-simd128"),
    ],
)
def test_the_best_target_that_the_flags_promise(choose, compiler, targets, expected):
    choice = choose(compiler, targets)
    assert (choice.target.name, choice.lacking) == (expected, set())


def test_with_a_system_the_recipe_s_least_demanding_target_may_exceed_the_flags(choose):
    choice = choose("gcc", "[x86_64-avx512, x86_64-avx2]")
    assert choice.target.name == "x86_64-avx2"
    assert "AVX2" in choice.lacking


@pytest.mark.parametrize("compiler", [f"{M}4 -mfloat-abi=hard", f"{CLANG_M}4"])
@pytest.mark.parametrize(
    ("targets", "reason"),
    [
        (own("cortex-m7", "-fp64"), "own needs FPv5"),
        (own("cortex-m4", "+fp-armv8d16sp"), "own needs FPv5"),
        ("[cortex-m0plus, x86_64-sse2]", "cortex-m0plus is for Cortex-M, soft float"),
    ],
)
def test_a_choice_from_the_catalog_says_what_is_unfit(choose, compiler, targets, reason):
    choice = choose(compiler, targets)
    assert (choice.target.name, choice.passed_over) == ("cortex-m4", (reason,))


def test_a_target_without_the_option_set_is_passed_over(choose):
    targets = "[{name: fast, base: x86_64-avx2, option_sets: a}, x86_64-sse2]"
    assert choose("gcc -mavx2", targets, "a").target.name == "fast"
    assert choose("gcc -mavx2", targets, "b").target.name == "x86_64-sse2"


@pytest.mark.parametrize(
    ("compiler", "said"),
    [
        ("arm-none-eabi-gcc", r"\(arm, bare metal, soft float\), and no target"),
        (f"{M}4 -mfloat-abi=hard -mbig-endian", "big-endian"),
        (f"{RV32}imafc -mabi=ilp32f", "single float"),
        (f"{RV32}i -mabi=ilp32", "riscv32-imc needs extension c, extension m"),
        ("riscv64-linux-gnu-gcc", "riscv64-rvv needs extension v"),
        ("gcc -mx32", "32-bit pointers"),
        ("clang --target=x86_64-w64-mingw32 -mavx2", "MinGW"),
        ("clang --target=arm64-apple-ios14-simulator", "iOS, simulator"),
    ],
)
def test_a_toolchain_that_nothing_fits_is_explained(choose, compiler, said):
    with pytest.raises(UsageError, match=said):
        choose(compiler, "[cortex-m4]")


def test_no_two_targets_of_the_catalog_look_alike():
    targets = [each for each in map(catalog.load, catalog.names()) if not each.variants]
    assert len({facts_of(each) for each in targets}) == len(targets)

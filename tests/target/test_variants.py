"""`variants` in recipes."""

import pytest

from orchestrator.errors import UsageError
from orchestrator.recipe.load import load_recipes
from orchestrator.target import catalog, cpuid, id_registers
from tests.support import describe_programs

LINUX = "name: t, triple: x86_64-linux-gnu"


@pytest.fixture
def load(tmp_path):
    def read(*targets, dtype="f32"):
        path = tmp_path / "demo.yaml"
        listed = ", ".join(f"{{{each}}}" for each in targets)
        path.write_text(
            f"targets: [{listed}]\nkernels: {{mm: {{op: gemv, dtype: {dtype}, m: 1, k: 1}}}}"
        )
        return load_recipes([path])[0].targets[0]

    return read


def test_the_order_of_listing_is_ignored(load):
    target = load(f"{LINUX}, variants: [x86_64-sse2, x86_64-avx512, x86_64-avx2]")
    assert target.variants == catalog.load("x86_64-auto").variants
    assert [each.cpu for each in target.variants] == ["x86-64-v4", "x86-64-v3", "x86-64"]


def test_a_variant_lends_its_cpu_and_takes_the_triple(load, tmp_path):
    (tmp_path / "old.yaml").write_text("base: x86_64-sse2\ncpu: nehalem")
    target = load(
        "name: win, base: x86_64-windows, variants: [old.yaml, zen, x86_64-macos], features: -fma",
        "name: zen, base: x86_64-avx512, cpu: znver4",
    )
    assert [each.name for each in target.variants] == ["zen", "x86_64-macos", "old"]
    assert {each.triple for each in target.variants} == {"x86_64-pc-windows-msvc"}
    assert not target.variants[1].facts.has_fma
    assert target.cpu == "nehalem"


def test_only_a_recipe_that_multiplies_i8_gets_the_int8_variants(load, tmp_path):
    def best(keys, dtype):
        return load(f"name: t, base: x86_64-auto, {keys}", dtype=dtype).variants[0].name

    assert best("", "f32") == best("", "i32") == "x86_64-avx512"
    assert best("", "i8") == best("triple: x86_64-w64-mingw32", "i8") == "x86_64-avx512vnni"
    assert best("features: -avx512vnni", "i8") == "x86_64-avx512"
    assert best("variants: [x86_64-avx2, x86_64-sse2]", "i8") == "x86_64-avx2"
    inputs = {"x": {"dtype": "i8", "shape": [4, 4]}}
    for op, count in (("add", 3), ("matmul_integer", 4)):
        program = {"inputs": inputs, "steps": {"y": {"op": op, "args": ["x", "x"]}}}
        build = describe_programs(tmp_path, "x86_64-auto", {"p": program | {"outputs": ["y"]}})
        assert len(build.target.variants) == count


def test_variants_are_inherited_unless_a_cpu_replaces_them(load):
    assert len(load("name: t, base: x86_64-auto, triple: x86_64-w64-mingw32").variants) == 3
    assert load("name: t, base: x86_64-auto, cpu: haswell").variants == ()


def test_features_that_the_weakest_variant_has_anyway_are_accepted(load):
    assert load(f"{LINUX}, variants: [x86_64-avx2, x86_64-avx512], features: +fma").facts.has_fma


@pytest.mark.parametrize(
    ("system", "is_safe"),
    [
        *((each, False) for each in ("macos", "macos12", "macos12.1.9", "darwin20")),
        ("ios15-simulator", False),
        *((each, True) for each in ("macos12.2", "macosx12.10", "macos13", "darwin22")),
    ],
)
def test_avx512_is_left_out_where_macos_may_corrupt_its_masks(load, system, is_safe):
    target = load(f"name: t, base: x86_64-auto, triple: x86_64-apple-{system}")
    wanted = ["x86_64-avx512"] * is_safe + ["x86_64-avx2", "x86_64-sse2"]
    assert [each.name for each in target.variants] == wanted


def test_an_old_macos_needs_a_variant_without_avx512(load):
    zen = "name: zen, base: x86_64-avx512, cpu: znver4"
    with pytest.raises(UsageError, match=r"not safe before macOS 12\.2"):
        load("name: t, base: x86_64-macos, variants: [x86_64-avx512, zen]", zen)


def test_only_macos_may_leave_the_avx512_state_off(load):
    mac = load("name: t, base: x86_64-auto, triple: x86_64-apple-macos13")
    assert list(map(cpuid.xcr0_mask, catalog.load("x86_64-auto").variants)) == [0xE6, 6, 0]
    assert list(map(cpuid.xcr0_mask, mac.variants)) == [6, 6, 0]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("variants: [x86_64-sse2, aarch64-neon]", "aarch64-neon is aarch64"),
        ("variants: [x86_64-sse2, x86_64-auto]", "has variants itself"),
        ("variants: [x86_64-sse2, t]", "has variants itself"),
        ("variants: [x86_64-sse2, x86_64-avx3]", "did you mean 'x86_64-avx2'"),
        ("variants: [x86_64-sse2, x86_64-sse2]", "names of their own"),
        ("variants: [x86_64-avx2, x86_64-macos]", "need the same"),
        ("variants: [x86_64-sse2, x86_64-avx2], features: +avx2", "put them in a variant"),
        ("base: x86_64-auto, features: +fma", "weakest variant, x86_64-sse2, but it would need"),
        ("int8_variants: [x86_64-avx512vnni]", "variants beside int8_variants"),
        ("variants: [x86_64-sse2, x86_64-avx2], int8_variants: [x86_64-avx2]", "of their own"),
        ("variants: [x86_64-sse2, x86_64-avx2], int8_variants: 3", "a list of 1 to 8"),
        ("variants: []", "a list of 2 to 8"),
        ("variants: x86_64-sse2", "a list of 2 to 8"),
        ("variants: [x86_64-sse2, x86_64-avx2], cpu: haswell", "cpu or variants"),
        ("variants: [x86_64-avx2, {name: a, base: x86_64-sse2, cpu: amdfam10}]", "fall back on"),
        ("variants: [x86_64-sse2, {name: a, base: x86_64-avx2, features: egpr}]", r"\[-egpr\]"),
    ],
)
def test_mistakes(load, keys, message):
    with pytest.raises(UsageError, match=message):
        load(f"{LINUX}, {keys}")


def test_other_architectures_are_refused(load):
    with pytest.raises(UsageError, match="variants on x86_64 and aarch64 only"):
        load("name: t, base: armv7-neon, variants: [armv7-neon, cortex-m4]")


@pytest.mark.parametrize(
    "triple", ["arm64-apple-macos", "aarch64-windows-msvc", "aarch64-freebsd", "aarch64-none-elf"]
)
def test_aarch64_variants_need_linux(load, triple):
    with pytest.raises(UsageError, match="on Linux or Android only"):
        load(f"name: t, base: aarch64-auto, triple: {triple}")


def test_a_variant_keeps_its_vector_length(load):
    target = load(
        "name: t, base: aarch64-android, variants: [aarch64-neon, v2, aarch64-sve512, v1]",
        "name: v2, base: aarch64-neon, cpu: neoverse-v2",
        "name: v1, base: aarch64-neon, cpu: neoverse-v1",
    )
    lengths = [(each.name, each.sve_vector_bits) for each in target.variants]
    assert lengths == [("aarch64-sve512", 512), ("v1", 256), ("v2", 128), ("aarch64-neon", None)]


@pytest.mark.parametrize(
    ("variants", "message"),
    [
        ("aarch64-sve512, aarch64-sve256", "fall back on.*add aarch64-neon"),
        ("aarch64-neon, {name: a, base: aarch64-neon, cpu: cortex-a53}", "need the same"),
        ("aarch64-neon, {name: a, base: aarch64-neon, features: v9.6a}", r"\[-cmpbr\]"),
    ],
)
def test_aarch64_mistakes(load, variants, message):
    with pytest.raises(UsageError, match=f"(?s){message}"):
        load(f"name: t, base: aarch64-neon, variants: [{variants}]")


@pytest.mark.parametrize(
    ("features", "wanted"),
    [
        ("v8.4a", {"dotprod", "pauth", "complxnum"}),
        ("[v8.4a, -pauth]", {"dotprod", "complxnum"}),
        ("[-pauth, v8.3a]", {"pauth", "complxnum"}),
        ("[sve2, -sve]", {"fullfp16"}),
    ],
)
def test_a_version_of_the_architecture_brings_its_extensions(load, features, wanted):
    target = load(f"name: t, base: aarch64-neon, features: {features}")
    assert id_registers.tested_features(target) == wanted

"""The core and the caches that plans are made for come from the target's file."""

import pytest

from orchestrator.errors import UsageError
from orchestrator.options import Options
from orchestrator.recipe.load import load_recipes
from orchestrator.target.core import IN_ORDER, OUT_OF_ORDER, Caches
from orchestrator.target.known_cpus import KNOWN_CPUS
from orchestrator.target.probe import _known_names
from orchestrator.target.triple import INSTRUCTION_SETS
from tests.planner.plans import all_plans, plan_kernel


@pytest.fixture
def load(tmp_path):
    def read(keys):
        (tmp_path / "board.yaml").write_text(keys.replace("; ", "\n"))
        path = tmp_path / "demo.yaml"
        path.write_text("targets: [board.yaml]\nkernels: {mm: {op: gemm, m: 1, n: 1, k: 1}}")
        return load_recipes([path])[0].targets[0]

    return read


def numbers(target):
    return target.facts.core, target.facts.caches


def test_each_key_is_inherited_by_itself(load):
    assert numbers(load("triple: aarch64-linux-gnu")) == (OUT_OF_ORDER, Caches(32768, 262144))
    assert numbers(load("triple: thumbv7em-none-eabihf")) == (IN_ORDER, Caches(0, 0))
    assert numbers(load("base: cortex-m4")) == (IN_ORDER, Caches(0, 0))
    m7 = load("base: cortex-m4; cpu: cortex-m7; l1_cache_bytes: 16384")
    assert numbers(m7) == (IN_ORDER, Caches(16384, 0))


def test_a_known_cpu_brings_its_own_core_and_caches(load):
    assert numbers(load("base: aarch64-neon; cpu: Cortex-A53")) == (IN_ORDER, Caches(32768, 2**17))
    written = load("base: aarch64-neon; cpu: cortex-a55; core: out-of-order; l1_cache_bytes: 16384")
    assert numbers(written) == (OUT_OF_ORDER, Caches(16384, 2**17))
    unknown = load("base: aarch64-macos; cpu: apple-m2")
    assert numbers(unknown) == numbers(load("base: aarch64-macos"))


def test_every_known_cpu_is_one_of_llvm_s():
    listed = [_known_names(each.triple_prefix)[0] for each in INSTRUCTION_SETS.values()]
    assert KNOWN_CPUS.keys() <= set().union(*listed)


def test_a_variant_has_its_own_unless_the_target_says_otherwise(load):
    listed = "variants: [x86_64-sse2, {name: big, base: x86_64-avx2, l1_cache_bytes: 49152}]"
    target = load(f"base: x86_64-windows; {listed}; l2_cache_bytes: 2097152")
    assert [v.facts.caches for v in target.variants] == [Caches(49152, 2**21), Caches(32768, 2**21)]


def test_a_larger_l1_makes_blocking_needless(load):
    keys = {"m": 256, "n": 256, "k": 1024}
    small, huge = (
        load(f"base: x86_64-avx2; l1_cache_bytes: {n}; l2_cache_bytes: {2**24}").facts
        for n in (32768, 2**24)
    )
    assert plan_kernel(keys, Options(), small).strategy == "blocked"
    assert plan_kernel(keys, Options(), huge).strategy == "gebp"


def test_a_smaller_l2_makes_smaller_blocks(load):
    keys = {"m": 256, "n": 256, "k": 1024}
    small, large = (load(f"base: x86_64-avx2; l2_cache_bytes: {n}").facts for n in (2**17, 2**20))
    sizes = [max(p.buffer_bytes for p in all_plans(keys, Options(), f)) for f in (small, large)]
    assert 0 < sizes[0] <= 2**15 < sizes[1]


def test_the_core_changes_the_price_and_the_choice(load):
    wide, narrow = (
        load(f"base: aarch64-neon; core: {c.name}").facts for c in (OUT_OF_ORDER, IN_ORDER)
    )
    shapes = [{"m": m, "n": 8, "k": k} for m in (1, 3, 20) for k in (4, 48)]
    pairs = [[plan_kernel(keys, Options(), facts) for facts in (wide, narrow)] for keys in shapes]
    assert all(fast.cycles < slow.cycles for fast, slow in pairs)
    assert any(fast != slow for fast, slow in pairs)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("core: inorder", "did you mean 'in-order'"),
        ("l1_cache_bytes: 32", "32 KiB are 32768 bytes"),
        ("l2_cache_bytes: 512 KiB", "write 32 KiB as 32768"),
        ("l2_cache_bytes: -1", "from 0 to"),
        ("l1_cache_bytes:", "a number of bytes"),
        ("l2_cache_bytes: 1024", "not in KiB"),
    ],
)
def test_a_mistake_is_named_with_its_line(load, line, said):
    with pytest.raises(UsageError, match=r"board\.yaml:2") as raised:
        load(f"base: x86_64-avx2; {line}")
    assert said in str(raised.value)


@pytest.mark.parametrize("start", ["base: x86_64-avx2", "triple: aarch64-linux-gnu"])
def test_a_first_cache_beyond_the_inherited_second_names_both(load, start):
    with pytest.raises(UsageError, match=r"l2_cache_bytes.*l1_cache_bytes \(1048576\).* 262144"):
        load(f"{start}; l1_cache_bytes: 1048576")


def test_without_a_first_cache_there_is_no_second(load):
    assert load("base: x86_64-avx2; l1_cache_bytes: 0").facts.caches == Caches(0, 0)


@pytest.mark.parametrize(
    ("keys", "bits", "required"),
    [
        ("base: aarch64-neon; cpu: neoverse-v1", 256, 256),
        ("base: aarch64-neon; cpu: neoverse-v1; sve_vector_bits: 128", 128, None),
        ("base: aarch64-neon; features: +sve2", 128, None),
        ("base: aarch64-sve512; l1_cache_bytes: 32768", 512, 512),
        ("base: aarch64-sve256; cpu: cortex-x2", 128, None),
        ("base: aarch64-sve256; features: -sve", None, None),
        ("base: aarch64-sve256; features: -fullfp16", None, None),
        ("base: aarch64-neon; features: +sve2-bitperm", 128, None),
        ("base: aarch64-android; cpu: cortex-a510", None, None),
        ("base: aarch64-android; cpu: cortex-a510; features: +sve2", 128, None),
        ("base: aarch64-windows; cpu: neoverse-n2; sve_vector_bits: 128", 128, None),
    ],
)
def test_the_length_of_sve_vectors_goes_with_the_cpu(load, keys, bits, required):
    target = load(keys)
    assert (target.sve_vector_bits, target.required_sve_bits) == (bits, required)
    assert target.facts.register_bytes == (bits or 128) // 8
    assert target.facts.has_masks == bool(bits)


def test_other_lengths_of_sve_vectors_are_refused(load):
    with pytest.raises(UsageError, match="128, 256 or 512"):
        load("base: aarch64-sve256; sve_vector_bits: 32")


@pytest.mark.parametrize(
    ("keys", "register_bytes"),
    [
        ("base: riscv64-rvv; cpu: sifive-u74", 0),
        ("base: riscv64-rvv; cpu: sifive-u74; features: +v", 32),
        ("base: riscv64-rvv; features: +zba", 32),
        ("base: aarch64-sve256; cpu: cortex-a53", 16),
        ("base: x86_64-avx512vnni; cpu: haswell", 32),
        ("base: wasm32-simd128; cpu: generic", 16),
    ],
)
def test_a_cpu_does_not_inherit_vectors_that_it_lacks(load, keys, register_bytes):
    target = load(keys)
    assert target.facts.register_bytes == register_bytes
    assert target.enabled_features.isdisjoint({"sve", "dotprod", "avx512vnni"})

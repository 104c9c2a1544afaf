"""int8 kernels are really run on every instruction set, and use its dot product."""

import random

import numpy as np
import pytest

from orchestrator.binary.formats import read_object
from orchestrator.binary.isa import instruction_set
from orchestrator.codegen.compile import compile_plans
from orchestrator.kernels.spec import load_spec
from orchestrator.manifest import Status
from orchestrator.options import Options
from orchestrator.target import catalog, probe
from tests.codegen.matmul.test_answers import gemm, run
from tests.codegen.random_kernels import random_int8_spec, random_options
from tests.marks import slow_except
from tests.planner.plans import choose_at_random, plan_kernel
from tests.support import build_library, build_programs
from tests.verify.tamper import verify

INSTRUCTIONS = {
    "x86_64-sse2": "pmaddwd",
    "x86_64-avx2": "vpmaddwd",
    "x86_64-avx512": "vpmaddwd",
    "x86_64-avx512vnni": "vpdpbusd",
    "aarch64-neon": "sadalp",
    "aarch64-dotprod": "sdot",
    "aarch64-sve256": "sdot",
    "aarch64-sve512": "sdot",
    "armv7-neon": "vpadal.s16",
    "cortex-m4": "smlad",
    "cortex-m55": "vmlava.s8",
    "wasm32-simd128": "i32x4.dot_i16x8_s",
}
TARGETS = [*INSTRUCTIONS, "riscv64-rvv", "riscv32-imc", "cortex-m0plus"]
LAYOUTS = [{"packed_b": True}, {"trans_b": True}, {}, {"trans_a": True}, {"layout": "col"}]


def i8(**keys):
    return gemm(dtype="i8", **keys)


def load(name, needs_cpu):
    if name.startswith("x86_64"):
        needs_cpu(name)
    return catalog.load(name)


@pytest.fixture(params=slow_except(TARGETS, "x86_64-avx2", "aarch64-dotprod", "cortex-m4"))
def int8_target(request, needs_cpu):
    return load(request.param, needs_cpu)


@pytest.mark.parametrize("name", INSTRUCTIONS)
def test_an_ordinary_shape_uses_the_cpu_s_dot_product(tmp_path, name):
    shape = {"dtype": "i8", "m": 8, "n": 64, "k": 64}
    specs = {
        "plain": shape,
        "packed": shape | {"packed_b": True},
        "along": shape | {"trans_b": True},
    }
    specs["vector"] = {"op": "gemv", "dtype": "i8", "m": 64, "k": 64}
    folder, made = build_library(tmp_path, name, specs)
    isa = instruction_set(made.target.triple, made.target.vector_register_bytes)
    code = read_object((folder / made.object_file).read_bytes(), made.target.triple)
    for kernel in made.kernels:
        [function] = code.reached_from(kernel.symbol)
        assert INSTRUCTIONS[name] in {line.mnemonic for line in isa.lines(function)}, kernel.name
        assert kernel.undecoded_bytes == 0


@pytest.mark.parametrize(
    ("feature", "instruction"), [("+avxvnni", "vpdpbusd"), ("+avx512vnni", "vpmaddwd")]
)
def test_narrow_vnni_needs_its_own_features(tmp_path, feature, instruction):
    """The second lacks AVX-512's forms for 256 bits."""
    target = probe.resolve("own", "x86_64-linux-gnu", "x86-64-v3", (feature,), None, None)
    plan = plan_kernel(i8(m=4, n=8, k=32, packed_b=True), Options(), target.facts)
    code = read_object(compile_plans({"f": plan}, target), target.triple)
    [function] = code.reached_from("f")
    assert instruction in {line.mnemonic for line in instruction_set(target.triple).lines(function)}


@pytest.mark.slow
@pytest.mark.parametrize("name", TARGETS)
def test_sums_that_end_within_a_step(tmp_path, needs_cpu, name):
    specs = [i8(m=3, n=5, k=19, bias=True, **layout) for layout in LAYOUTS[:3]]
    run(tmp_path, load(name, needs_cpu), [(spec, Options()) for spec in specs])


@pytest.mark.slow
def test_every_k_up_to_70(tmp_path, int8_target):
    """Each remainder of k meets each layout, since their number divides no step's terms."""
    source = random.Random(f"terms for {int8_target.name}")
    specs = [
        i8(m=source.choice([1, 2, 5]), n=source.choice([1, 2, 3, 7, 18]), k=k, **LAYOUTS[k % 5])
        for k in range(1, 71)
    ]
    run(tmp_path, int8_target, [(spec, Options()) for spec in specs])


def test_random_shapes_flags_and_options(tmp_path, int8_target):
    source = random.Random(f"int8 for {int8_target.name}")
    cases = [(random_int8_spec(source), random_options(source)) for _ in range(12)]
    run(tmp_path, int8_target, cases)


def test_the_runners_up_are_right_too(tmp_path, int8_target, monkeypatch):
    source = random.Random(f"int8 runners-up for {int8_target.name}")
    choose_at_random(monkeypatch, source)
    options = Options(max_stack_bytes=1 << 17)
    run(tmp_path, int8_target, [(random_int8_spec(source), options) for _ in range(6)])


@pytest.mark.slow
def test_each_option_and_each_size_at_run_time(tmp_path, int8_target):
    options = [
        Options(gemm_tile_size="3:2:2"),
        Options(k_tiling_factor=3),
        Options(max_vectorization_width=4),
        Options(max_vectorization_width=1),
        Options(min_vectorization_width=8),
        Options(optimize_for_size=True),
        Options(max_stack_bytes=256),
    ]
    cases = [(i8(m=5, n=13, k=38, **layout), each) for layout in LAYOUTS[:3] for each in options]
    sizes = {"m": 5, "n": 6, "k": 21}
    counted = [
        i8(**sizes | {"m": "runtime"}, packed_b=True),
        i8(**sizes | {"m": "runtime"}),
        i8(**sizes | {"n": "runtime"}, trans_b=True),
        i8(**sizes, batch="runtime", stride_b=0, packed_b=True),
    ]
    run(tmp_path, int8_target, cases + [(spec, Options()) for spec in counted])


def test_the_longest_sum_is_exact(tmp_path, int8_target):
    """Its total is within 2¹⁴ of overflowing, and with an unsigned a it wraps on the way."""
    vector = load_spec({"op": "gemv", "dtype": "i8", "m": 1, "k": 131071})
    scaled = i8(m=2, n=4, k=32, alpha=4095, packed_b=True)
    run(tmp_path, int8_target, [(vector, Options()), (scaled, Options())])


@pytest.mark.parametrize(("least", "is_used"), [(-127, True), (-128, False)])
def test_pmaddubsw_serves_only_weights_that_cannot_saturate_it(tmp_path, needs_cpu, least, is_used):
    needs_cpu("x86_64-avx2")
    w = np.random.default_rng(0).choice(np.int8([least, 127]), (35, 20))
    w[:, :2] = least, 127
    x = np.int8([[[-128] * 35, [127] * 35, [-128, 0, 127, -1, 1] * 7]])
    np.savez(tmp_path / "extremes.npz", x=x, y=x.astype(np.int32) @ w.astype(np.int32))
    program = {
        "inputs": {"x": {"dtype": "i8", "shape": [3, 35]}},
        "constants": {"w": w},
        "steps": {"y": {"op": "matmul_integer", "args": ["x", "w"]}},
        "outputs": ["y"],
        "samples": "extremes.npz",
    }
    folder, made = build_programs(tmp_path, "x86_64-avx2", {"net": program})
    assert verify(folder, made).verification.status is Status.PASSED
    code = read_object((folder / made.object_file).read_bytes(), made.target.triple)
    isa = instruction_set(made.target.triple)
    lines = [line for each in code.reached_from("demo_net") for line in isa.lines(each)]
    assert any(line.mnemonic == "vpmaddubsw" for line in lines) == is_used

"""What the compiler leaves out, shares and reuses."""

import subprocess

import pytest

from orchestrator.ir.matmul import Matmul
from orchestrator.kernels.spec import Kernel, load_spec
from orchestrator.options import Options
from orchestrator.program.profile import Counter
from tests.program.passes.test_results import attention, layouts, reductions
from tests.program.sketch import Sketch, compile_programs

TARGETS = ["x86_64-sse2", "x86_64-avx512", "aarch64-neon", "armv7-neon"]


def layers(count, width=32):
    sketch = Sketch()
    x = sketch.input(1, width)
    for _ in range(count):
        x = sketch.dense(x, width)
    return sketch, x


def test_scale_bias_and_activation_join_the_product():
    s = Sketch()
    product = s.matmul(s.input(8), s.transpose(s.constant(5, 8)))
    plan = s.schedule(s.tanh(s.add(s.constant(5), s.mul(product, 0.5))))
    (call,) = plan.body
    matmul = call.computation
    assert (matmul.alpha, len(matmul.addends), matmul.epilogue.function.expr.name) == (
        0.5,
        1,
        "tanh",
    )
    assert matmul.b.is_packable
    assert plan.scratch.size == 0


def test_a_chain_is_one_loop_without_its_constant_and_dead_steps():
    s = Sketch()
    x = s.input(4, 5, 6)
    s.softmax(x)
    shared = s.exp(s.mul(x, s.log(s.abs(s.constant(4, 5, 6)))))
    (call,) = s.schedule(s.sub(s.neg(shared), s.sqrt(shared))).body
    assert call.computation.sizes == (120,)
    assert len(call.arguments) == 3


def test_attention_copies_nothing():
    sketch = Sketch()
    loops = [call.computation for call in sketch.schedule(*attention(sketch)).calls()]
    assert all(isinstance(each, Matmul) or each.reduction or each.body.operations for each in loops)


def test_concatenated_values_are_computed_in_place():
    s = Sketch()
    x = s.input(4, 8)
    plan = s.schedule(s.concat(s.dense(x, 3), s.exp(x), axis=1))
    assert (len(plan.body), plan.scratch.size) == (2, 0)


def test_layer_norm_stores_no_copy_of_its_input():
    s = Sketch()
    y = s.layer_norm(s.input(64, 256), s.constant(256), s.constant(256))
    assert s.schedule(y).scratch.size <= 3 * 64 * 4


def test_small_temporaries_leave_no_gaps_between_large_ones():
    s = Sketch()
    x = s.layer_norm(s.dense(s.input(16, 16), 16))
    y = s.layer_norm(s.add(x, s.dense(s.dense(x, 64), 16)))
    assert s.schedule(y).scratch.size == 16 * (16 + 64 + 16) * 4


@pytest.mark.parametrize("target", ["x86_64-avx2", *TARGETS])
@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_long_formulas_do_not_spill(target, dtype):
    s = Sketch(dtype)
    x = s.input(37, 50)
    outputs = [
        s.log(s.gelu(s.tanh(x))),
        s.gelu(s.transpose(x)),
        *(s.reduce(s.gelu(x), fn="sum", axes=[axis]) for axis in (0, 1)),
    ]
    keys = {"dtype": dtype, "m": 2, "n": "runtime", "k": 1, "bias": True, "activation": "gelu"}
    kernel = Kernel("mm", "demo_mm", load_spec({"op": "gemm", **keys}), Options())
    _, facts = compile_programs(target, s.program(*outputs), kernels=(kernel,))
    assert [name for name, each in facts.functions.items() if each.inner_loop_spills] == []


def test_a_minimum_width_beyond_the_registers_means_whole_registers():
    specs = [
        {"op": "gemm", "m": 21, "n": 37, "k": 30},
        {"op": "reduce", "shape": [99], "fn": "sum"},
    ]
    kernels = [
        Kernel(f"k{i}", f"k{i}", load_spec(keys), Options(min_vectorization_width=64))
        for i, keys in enumerate(specs)
    ]
    compiled, facts = compile_programs("x86_64-avx2", kernels=kernels)
    assert [plan.preferred_alignment for plan in compiled.plans.values()] == [32, 32]
    assert not any(each.inner_loop_spills for each in facts.functions.values())


def test_temporaries_reuse_scratch():
    sketch, y = layers(10)
    assert sketch.schedule(y).scratch[:2] == (2 * 32 * 4, 64)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("options", [{}, {"optimize_for_size": True}])
def test_ten_equal_layers_have_under_twice_the_code_of_one(target, options):
    one, ten = (
        compile_programs(target, sketch.program(y, options=options))[1].code_size_bytes
        for sketch, y in (layers(1), layers(10))
    )
    assert ten < 2 * one


@pytest.mark.needs("nm")
def test_programs_and_kernels_share_functions_and_weights(tmp_path):
    sketch, y = layers(1)
    keys = {"m": 1, "n": 32, "k": 32, "bias": True, "activation": "relu", "packed_b": True}
    kernel = Kernel("mm", "demo_mm", load_spec({"op": "gemm", **keys}), Options())
    programs = [sketch.program(sketch.exp(y), name=name) for name in "fg"]
    compiled, _ = compile_programs("x86_64-avx2", *programs, kernels=(kernel,))
    assert compiled.ir.count("\ndefine ") == len(["mm", "pack_b", "exp", "f", "g", "variant"])
    assert [each.size for each in compiled.data.values()] == [32 * 32 * 4, 32 * 4]
    (tmp_path / "demo.o").write_bytes(compiled.object_code)
    listed = subprocess.check_output(["nm", "-gj", "--defined-only", tmp_path / "demo.o"])
    assert listed.split() == [b"demo_f", b"demo_g", b"demo_mm", b"demo_mm_pack_b", b"demo_variant"]


@pytest.mark.parametrize("target", TARGETS)
def test_objects_need_nothing_but_their_weights(target):
    sketch = Sketch()
    outputs = [sketch.log(each) for each in (*layouts(sketch), *reductions(sketch))[::3]]
    compiled, facts = compile_programs(target, sketch.program(*outputs))
    assert sorted(facts.undefined_symbols) == sorted(compiled.data)


def test_a_chain_may_be_deeper_than_the_interpreters_stack():
    sketch = Sketch()
    x = sketch.input(8)
    for _ in range(3000):
        x = sketch.add(x, 1.0)
    plan = sketch.schedule(x)
    assert len(list(plan.calls())) < 20
    assert len(plan.symbols) == 2


def test_the_stack_does_not_grow_with_the_calls():
    sketch = Sketch()
    x = sketch.input(16)
    powers = [sketch.softmax(sketch.mul(x, float(n + 1))) for n in range(2)]
    for _ in range(60):
        powers.append(sketch.matmul(powers[-1], sketch.constant(16, 16)))
    for each in powers[::-1]:
        x = sketch.add(x, each)
    _, facts = compile_programs("x86_64-avx2", sketch.program(x))
    assert facts.functions["demo_f"].stack_bytes <= 128


def test_fused_steps_are_counted_under_the_matmul():
    sketch = Sketch()
    y = sketch.reshape(sketch.dense(sketch.input(2, 8), 4), shape=[8])
    counters = sketch.schedule(y, gen_hlo_profile_printer_data=True).counters
    assert [each[1:] for each in counters] == [(128 + 8 + 8, 0), (0, 0), (0, 0), (0, None)]
    assert counters[-1] == Counter(y, 0, None)


@pytest.mark.needs("aarch64-linux-gnu-objdump")
def test_each_architecture_reads_a_clock_that_user_code_may_read(tmp_path):
    sketch = Sketch()
    program = sketch.program(sketch.exp(sketch.input(8)), gen_hlo_profile_printer_data=True)
    assert compile_programs("armv7-neon", program)[1].undefined_symbols == ["demo_f_clock"]
    (tmp_path / "demo.o").write_bytes(compile_programs("aarch64-neon", program)[0].object_code)
    listing = subprocess.check_output(["aarch64-linux-gnu-objdump", "-d", tmp_path / "demo.o"])
    assert listing.count(b"cntvct_el0") == 2


def test_the_stack_limit_holds_for_the_whole_call():
    sketch = Sketch("f64")
    program = sketch.program(
        *attention(sketch), options={"max_stack_bytes": 1024, "bit_exact": True}
    )
    assert compile_programs("aarch64-neon", program)[1].functions["demo_f"].stack_bytes <= 1024


def test_a_step_in_no_fused_group_has_its_flops_unless_it_is_folded():
    sketch = Sketch()
    outputs = [sketch.cumsum(x, axis=0) for x in (sketch.input(5, 3), sketch.constant(5, 3))]
    schedule = sketch.schedule(*outputs, gen_hlo_profile_printer_data=True)
    assert [each.flops for each in schedule.counters] == [15, 0]

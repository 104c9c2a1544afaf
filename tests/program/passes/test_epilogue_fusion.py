"""What joins a matmul, and what must stay apart."""

import numpy as np
import pytest

from orchestrator.ir.matmul import Matmul
from tests.marks import slow
from tests.program.sketch import Sketch, compile_programs


def calls(sketch, *outputs):
    schedule = sketch.schedule(*outputs)
    return ["matmul" if isinstance(c.computation, Matmul) else "loops" for c in schedule.calls()]


def residual(s, m, n):
    x = s.input(m, n)
    return s.add(x, s.dense(x, n, "leaky_relu"))


def residual_after_gelu(s, m, n):
    x = s.input(m, n)
    return s.add(x, s.dense(x, n, "gelu"))


def residual_then_activation(s, m, n):
    x = s.input(m, n)
    return s.leaky_relu(s.add(s.dense(x, n, "neg"), x), alpha=0.2)


def residual_after_relu6(s, m, n):
    """With the bounds as args, as an ONNX Clip has them."""
    return s.add(s.clip(s.matmul(s.input(m, 3), s.constant(3, n)), 0, 6), s.input(m, n))


def residual_after_max_and_min(s, m, n):
    product = s.matmul(s.input(m, 3), s.constant(3, n))
    return s.add(s.min(s.max(product, -0.5), 0.5), s.input(m, n))


def uses_the_product_twice(s, m, n):
    product = s.matmul(s.input(m, 7), s.constant(7, n))
    return s.max(product, s.mul(product, 0.1))


def scaled_by_row_and_column(s, m, n):
    product = s.matmul(s.input(m, 5), s.transpose(s.input(n, 5)))
    return s.clip(s.sub(s.mul(product, s.input(m, 1)), s.constant(n)), min=-0.5, max=0.5)


def through_a_reshape(s, m, n):
    product = s.reshape(s.matmul(s.input(2, m, 3), s.constant(3, n)), shape=[2 * m * n])
    return s.abs(s.max(product, s.input(2 * m * n)))


def from_a_slice(s, m, n):
    backwards = s.slice(s.input(m + 2, n + 3), starts=[m, 1], ends=[0, n + 1], steps=[-1, 1])
    return s.sub(backwards, s.matmul(s.input(m, 40), s.constant(40, n)))


FUSED = [residual, residual_then_activation, uses_the_product_twice, scaled_by_row_and_column]
FUSED += [residual_after_gelu, through_a_reshape, from_a_slice]
FUSED += [residual_after_relu6, residual_after_max_and_min]


@pytest.mark.parametrize("write", FUSED)
def test_it_is_one_call_with_no_scratch(write):
    sketch = Sketch()
    y = write(sketch, 3, 8)
    assert (calls(sketch, y), sketch.schedule(y).scratch.size) == (["matmul"], 0)


@pytest.mark.parametrize(
    ("target", "dtype", "options"),
    [
        ("x86_64-avx2", "f32", {}),
        slow("x86_64-avx512", "f32", {}),
        slow("x86_64-sse2", "f64", {"bit_exact": True}),
        ("x86_64-avx2", "f32", {"optimize_for_size": True}),
    ],
)
def test_every_kind_of_tile_gives_numpys_results(tmp_path, needs_cpu, target, dtype, options):
    needs_cpu(target)
    sketch = Sketch(dtype)
    shapes = [(1, 1), (1, 13), (21, 1), (19, 3), (7, 2), (6, 21)]
    outputs = [write(sketch, m, n) for write in FUSED for m, n in shapes]
    if not options:
        compiled, _ = compile_programs(target, sketch.program(*outputs))
        plans = [plan for symbol, plan in compiled.plans.items() if ".gemm" in symbol]
        assert {plan.main_tile.kind for plan in plans} == {"gebp", "narrow", "dot"}
        assert {plan.matmul.is_transposed for plan in plans} == {False, True}
    results = sketch.run(tmp_path, target, *outputs, options=options)
    for name, got in zip(outputs, results, strict=True):
        slack = 40 * np.finfo(got.dtype).eps
        np.testing.assert_allclose(got, sketch.values[name], slack, slack, err_msg=name)


def test_with_k_in_blocks_the_epilogue_is_applied_once(tmp_path, needs_cpu):
    needs_cpu("x86_64-avx2")
    s = Sketch()
    product = s.matmul(s.input(40, 1500), s.transpose(s.input(70, 1500)))
    y = s.add(s.leaky_relu(s.add(product, s.constant(70))), s.input(40, 70))
    (plan,) = compile_programs("x86_64-avx2", s.program(y))[0].plans.values()
    assert plan.pass_count > 2
    np.testing.assert_allclose(s.run(tmp_path, "x86_64-avx2", y)[0], s.values[y], atol=1e-4)


def test_in_a_sum_of_products_each_adds_itself_to_the_total():
    s = Sketch()
    total = s.matmul(s.input(64, 16), s.constant(16, 16))
    for _ in range(7):
        total = s.add(total, s.matmul(s.input(64, 16), s.constant(16, 16)))
    schedule = s.schedule(total)
    assert calls(s, total) == ["matmul"] * 8
    assert (len(schedule.symbols), schedule.scratch.size) == (2, 2 * 64 * 16 * 4)


def test_a_value_that_is_needed_elsewhere_is_stored():
    s = Sketch()
    product = s.matmul(s.input(3, 4), s.constant(4, 8))
    assert calls(s, product, s.leaky_relu(product)) == ["matmul", "loops"]
    share = s.div(product, s.reduce(product, fn="sum", axes=[1], keepdims=True))
    assert calls(s, share) == ["matmul", "loops", "loops"]


def test_a_broadcast_of_the_product_stays_apart():
    s = Sketch()
    product = s.matmul(s.input(1, 4), s.constant(4, 8))
    assert calls(s, s.add(product, s.input(5, 8))) == ["matmul", "loops"]


def test_an_input_that_no_strides_can_follow_stays_apart():
    s = Sketch()
    product = s.reshape(s.matmul(s.input(4, 5), s.constant(5, 6)), shape=[6, 4])
    assert calls(s, s.add(product, s.input(4))) == ["matmul", "loops"]


@pytest.mark.parametrize(
    "finish",
    [
        lambda s, y: s.elu(y),
        lambda s, y: s.tanh(s.tanh(y)),
        lambda s, y: s.mul(y, s.sigmoid(y)),
        lambda s, y: s.mul(y, s.tanh(s.softplus(y))),
    ],
)
def test_a_long_expression_is_not_copied_for_every_accumulator(finish):
    s = Sketch()
    assert calls(s, finish(s, s.matmul(s.input(3, 4), s.constant(4, 8)))) == ["matmul", "loops"]

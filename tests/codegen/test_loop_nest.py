"""The `reduce` kernel."""

import itertools

import numpy as np
import pytest

from orchestrator.kernels.lowering import lower_reduce
from orchestrator.kernels.reduce import Reduce
from orchestrator.kernels.spec import Kernel
from orchestrator.options import Options
from orchestrator.planner.loop_nest import plan_nest
from orchestrator.reference.kernels import expect
from orchestrator.target import catalog
from tests.program.sketch import call_compiled, compile_programs


def random_specs(random):
    for dtype, fn in itertools.product(["f32", "f64", "i32"], ["sum", "prod", "min", "max"]):
        for rank in (1, 2, 2, 3, 4):
            shape = random.choice([1, 2, 3, 5, 8, 15, 17, 33, 70][: 11 - rank], rank).tolist()
            axes = random.permutation(rank)[: random.integers(1, rank + 1)].tolist()
            yield Reduce(dtype=dtype, shape=shape, axes=axes, fn=fn)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("x86_64-sse2", {}),
        ("x86_64-avx2", {}),
        ("x86_64-avx512", {}),
        ("x86_64-avx2", {"optimize_for_size": True}),
        ("x86_64-avx512", {"bit_exact": True, "min_vectorization_width": 4}),
    ],
)
def test_random_shapes_give_the_exact_answer(tmp_path, needs_cpu, target, options):
    needs_cpu(target)
    random, chosen = np.random.default_rng(list(f"{target}{options}".encode())), Options(**options)
    kernels = [
        Kernel(f"k{i}", f"k{i}", spec, chosen) for i, spec in enumerate(random_specs(random))
    ]
    calls, wanted = [], []
    for kernel in kernels:
        spec = kernel.spec
        values = [-1, 1] if spec.fn == "prod" else np.arange(-99, 99)
        x = random.choice(values, spec.shape).astype(spec.dtype.numpy_name)
        wanted.append([*expect(spec, {"x": x}).value.ravel(), 12345678])
        calls.append((kernel.symbol, [x, np.full(len(wanted[-1]), 12345678, x.dtype)]))
    call_compiled(compile_programs(target, kernels=kernels)[0], target, tmp_path, calls)
    for kernel, (_, (_, y)), values in zip(kernels, calls, wanted, strict=True):
        assert y.tolist() == values, kernel.spec


@pytest.mark.parametrize(
    ("axis", "options", "plan"),
    [
        (0, {}, "vertical 1x32"),
        (1, {}, "horizontal 1x32"),
        (1, {"max_vectorization_width": 2}, "horizontal 1x8"),
        (1, {"bit_exact": True}, "vertical 1x8"),
        (0, {"optimize_for_size": True}, "scalar 1x1"),
    ],
)
def test_the_lanes_follow_the_axes_and_the_options(axis, options, plan):
    nest = lower_reduce(Reduce(shape=[100, 200], axes=[axis], fn="sum"))
    made = plan_nest(nest, Options(**options), catalog.load("x86_64-avx2").facts)
    assert f"{made.strategy} {made.tile_shape}" == plan


@pytest.mark.parametrize(
    ("axes", "message"),
    [([2], "an axis of the shape [4, 5], got 2"), ([1, -1], "each axis once"), ([], "at least")],
)
def test_wrong_axes_are_named(axes, message):
    (mistake,) = Reduce(shape=[4, 5], axes=axes, fn="sum").mistakes()
    assert message in str(mistake)

"""Each way to emit a reduction, run on each kind of CPU."""

import ctypes
from itertools import product

import numpy as np
import pytest

from orchestrator.bench.native import Library, link_library
from orchestrator.codegen.compile import compile_plans
from orchestrator.kernels.lowering import lower_reduce
from orchestrator.kernels.reduce import Reduce
from orchestrator.kernels.spec import Kernel
from orchestrator.options import Options
from orchestrator.planner.loop_nest import plan_nest
from orchestrator.reference.kernels import REDUCERS
from orchestrator.target import catalog
from tests.codegen.environment import TOOLS, require_tools, running
from tests.codegen.test_exceptions import Cases, positive
from tests.marks import slow_except
from tests.program.sketch import Sketch

SHAPES = [
    # One row: narrow tails, a tail that steps back, and a loop.
    *(([length], [0]) for length in (2, 7, 25, 301)),
    # Blocks of rows, alone and in pairs, with each kind of last block.
    *((shape, [1]) for shape in ([3, 8], [7, 5], [21, 6], [10, 11], [19, 13])),
    ([4, 3, 5], [0, 2]),
    # Rows that are transposed as they are loaded.
    *((shape, [1]) for shape in ([3, 3], [4, 4], [19, 2], [23, 3], [133, 4])),
    # Columns: folded rows with each remainder, and rows too long for that.
    *((shape, [0]) for shape in ([15, 2], [31, 3], [151, 3], [47, 5], [27, 6], [9, 35])),
    ([5, 8, 2], [1]),
    ([3, 2, 9, 3], [0, 2]),
]


@pytest.fixture(params=slow_except(TOOLS, "x86_64-avx2"))
def target(request, needs, needs_cpu):
    require_tools(request.param, needs, needs_cpu)
    return request.param


def kernels_of(kinds, **options):
    specs = [
        Reduce(dtype=dtype, fn=fn, shape=shape, axes=axes)
        for (dtype, fn), (shape, axes) in product(kinds, SHAPES)
    ]
    return [Kernel(f"k{i}", f"k{i}", spec, Options(**options)) for i, spec in enumerate(specs)]


def terms_of(spec, x):
    """A row for each result, with its terms in order."""
    axes = spec.reduced_axes
    return np.moveaxis(x, axes, range(-len(axes), 0)).reshape(-1, spec.terms)


def exact_input(spec, random):
    """No order of these terms rounds, and one that is dropped or taken twice shows."""
    if spec.fn == "prod":
        values = [-3, 3, 5] if spec.dtype == "i32" else [-2, -0.5, 0.5, 2]
    else:
        values = [*range(-999, 0), *range(1, 999)]
    return random.choice(values, spec.shape).astype(spec.dtype.numpy_name)


def expected(spec, x):
    return REDUCERS[spec.fn].reduce(terms_of(spec, x), 1, x.dtype)


def call(caller, kernel, x):
    y = np.zeros(kernel.spec.operands()[-1].extent, x.dtype)
    exceptions, (_, y) = caller.call(kernel.symbol, [x, y])
    return exceptions, y


@pytest.mark.parametrize("options", [{}, {"min_vectorization_width": 2}], ids=str)
def test_every_term_counts_once(tmp_path, target, options):
    kinds = [("f32", "sum"), ("f32", "prod"), ("f64", "prod"), ("i32", "sum"), ("i32", "min")]
    kernels, random = kernels_of(kinds, **options), np.random.default_rng(0)
    with running(tmp_path, target, kernels=kernels) as caller:
        for kernel in kernels:
            x = exact_input(kernel.spec, random)
            exceptions, y = call(caller, kernel, x)
            assert (exceptions, y.tolist()) == ([], expected(kernel.spec, x).tolist()), kernel.spec


def test_a_nan_or_a_winner_in_any_place_reaches_its_own_result_only(tmp_path, target):
    kernels, random = kernels_of([("f32", "max"), ("f64", "min")]), np.random.default_rng(0)
    with running(tmp_path, target, kernels=kernels) as caller:
        for kernel in kernels:
            spec = kernel.spec
            x = exact_input(spec, random)
            winner = np.inf if spec.fn == "max" else -np.inf
            for place, special in product(range(x.size), (np.nan, winner)):
                changed = x.copy()
                changed.flat[place] = special
                exceptions, y = call(caller, kernel, changed)
                assert np.array_equal(y, expected(spec, changed), equal_nan=True), (spec, place)
                assert np.isnan(special) or not exceptions, (spec, place)


def test_bit_exact_keeps_the_order_and_the_first_of_equal_zeros(tmp_path, target):
    kernels = kernels_of([("f32", "sum"), ("f64", "sum"), ("f32", "max")], bit_exact=True)
    random = np.random.default_rng(0)
    with running(tmp_path, target, kernels=kernels) as caller:
        for kernel in kernels:
            spec = kernel.spec
            if spec.fn == "sum":
                x = random.standard_normal(spec.shape).astype(spec.dtype.numpy_name)
                wanted = np.add.accumulate(terms_of(spec, x), 1)[:, -1]
            else:
                x = random.choice([-1, -1, 0.0, -0.0], spec.shape).astype(spec.dtype.numpy_name)
                wanted = np.array([max(row) for row in terms_of(spec, x)])
            assert call(caller, kernel, x)[1].tobytes() == wanted.tobytes(), spec


def test_folded_rows_multiply_no_strangers(tmp_path, target):
    """Zero times infinity is invalid, and no column has both."""
    cases = Cases()
    for dtype, rows, length in product(("f32", "f64"), (15, 31, 47), (2, 3, 5, 6)):
        sketch = Sketch(dtype)
        factors = sketch.input(values=[np.resize([0, np.inf], length)] * rows)
        cases.add((dtype, rows, length), sketch, sketch.reduce(factors, fn="prod", axes=[0]))
    assert cases.raised(tmp_path, target) == {}


def test_a_body_with_broadcast_inputs(tmp_path, target):
    cases = Cases()
    for number, (shape, axes) in enumerate(SHAPES):
        others = [shape, shape[-1:], [*shape[:-1], 1]]
        for other in others if len(shape) > 1 else [shape]:
            sketch = Sketch("f64" if number % 3 == 0 else "f32")
            terms = sketch.div(positive(sketch, *shape), positive(sketch, *other))
            result = sketch.reduce(terms, fn="max" if number % 2 else "sum", axes=axes)
            cases.add((*shape, *other), sketch, result)
    assert cases.raised(tmp_path, target) == {}


@pytest.mark.parametrize("options", [{}, {"bit_exact": True}], ids=str)
def test_plans_for_avx512_give_the_answer_on_any_x86(tmp_path, needs_cpu, options):
    """LLVM splits their vectors, so the lanes' places are tested where AVX-512 cannot run."""
    needs_cpu("x86_64-avx2")
    kernels = kernels_of([("f32", "sum"), ("f64", "max")], **options)
    facts, random = catalog.load("x86_64-avx512").facts, np.random.default_rng(0)
    plans = {k.symbol: plan_nest(lower_reduce(k.spec), Options(**options), facts) for k in kernels}
    (tmp_path / "code.o").write_bytes(compile_plans(plans, catalog.load("x86_64-avx2")))
    library = Library(link_library(tmp_path / "code.o", tmp_path / "code.so"))
    for kernel in kernels:
        x = exact_input(kernel.spec, random)
        y = np.zeros_like(expected(kernel.spec, x))
        library.functions[kernel.symbol](*(ctypes.c_void_p(each.ctypes.data) for each in (x, y)))
        assert y.tolist() == expected(kernel.spec, x).tolist(), kernel.spec

"""Each way to emit a reduction, run on each kind of CPU."""

from itertools import product

import numpy as np
import pytest

from orchestrator.kernels.reduce import Reduce
from orchestrator.kernels.spec import Kernel
from orchestrator.options import Options
from orchestrator.reference.kernels import REDUCERS
from tests.codegen.environment import TOOLS, Call, build_caller, require_tools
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


def reduce_all(folder, target, kernels, runs):
    """For each kernel and input of `runs`: the spec, the input, the exceptions and the result."""
    calls = [Call(k.symbol, [x, np.zeros(k.spec.operands()[-1].extent, x.dtype)]) for k, x in runs]
    answers = build_caller(folder, target, kernels=kernels).call_all(calls)
    for (kernel, x), (exceptions, (_, y)) in zip(runs, answers, strict=True):
        yield kernel.spec, x, exceptions, y


@pytest.mark.parametrize("options", [{}, {"min_vectorization_width": 2}], ids=str)
def test_every_term_counts_once(tmp_path, target, options):
    kinds = [("f32", "sum"), ("f32", "prod"), ("f64", "prod"), ("i32", "sum"), ("i32", "min")]
    kernels, random = kernels_of(kinds, **options), np.random.default_rng(0)
    runs = [(kernel, exact_input(kernel.spec, random)) for kernel in kernels]
    for spec, x, exceptions, y in reduce_all(tmp_path, target, kernels, runs):
        assert (exceptions, y.tolist()) == ([], expected(spec, x).tolist()), spec


def test_a_nan_or_a_winner_in_any_place_reaches_its_own_result_only(tmp_path, target):
    kernels, random = kernels_of([("f32", "max"), ("f64", "min")]), np.random.default_rng(0)
    runs = []
    for kernel in kernels:
        x = exact_input(kernel.spec, random)
        winner = np.inf if kernel.spec.fn == "max" else -np.inf
        for place, special in product(range(x.size), (np.nan, winner)):
            changed = x.copy()
            changed.flat[place] = special
            runs.append((kernel, changed))
    for spec, x, exceptions, y in reduce_all(tmp_path, target, kernels, runs):
        place = np.flatnonzero(~np.isfinite(x))
        assert np.array_equal(y, expected(spec, x), equal_nan=True), (spec, place)
        assert np.isnan(x).any() or not exceptions, (spec, place)


def test_bit_exact_keeps_the_order_and_the_first_of_equal_zeros(tmp_path, target):
    kernels = kernels_of([("f32", "sum"), ("f64", "sum"), ("f32", "max")], bit_exact=True)
    random = np.random.default_rng(0)

    def draw(spec):
        if spec.fn == "sum":
            return random.standard_normal(spec.shape)
        return random.choice([-1, -1, 0.0, -0.0], spec.shape)

    runs = [(k, draw(k.spec).astype(k.spec.dtype.numpy_name)) for k in kernels]
    for spec, x, _, y in reduce_all(tmp_path, target, kernels, runs):
        if spec.fn == "sum":
            wanted = np.add.accumulate(terms_of(spec, x), 1)[:, -1]
        else:
            wanted = np.array([max(row) for row in terms_of(spec, x)])
        assert y.tobytes() == wanted.tobytes(), spec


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

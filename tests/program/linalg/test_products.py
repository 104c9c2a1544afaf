"""Symmetric products, sparse constants, and constants that several products read."""

import numpy as np
import pytest

from orchestrator.planner.sparse import SparsePlan
from tests.marks import slow_except
from tests.program.linalg.programs import sparse
from tests.program.sketch import Sketch, compile_programs

TARGET = "x86_64-avx2"


@pytest.fixture
def run(tmp_path, needs_cpu):
    needs_cpu(TARGET)
    return lambda sketch, *outputs, **keys: sketch.run(tmp_path, TARGET, *outputs, **keys)


def compiled(sketch, target, *outputs, **options):
    """The plans, and the bytes of each stored constant."""
    code, _ = compile_programs(target, sketch.program(*outputs, options=options))
    return list(code.plans.values()), sorted(code.programs["demo_f"].data_sizes.values())


@pytest.mark.parametrize("dtype", ["f32", "f64"])
@pytest.mark.parametrize("size", slow_except([2, 3, 6, 9, 12, 15, 29, 64], 6, 29))
def test_the_upper_triangle_is_mirrored_before_anything_is_added(run, dtype, size):
    sketch = Sketch(dtype)
    a, b, c, q = (
        sketch.input(values=sketch.random.integers(-9, 9, shape))
        for shape in [(size, 7), (7, size), (size, 7), (size, size)]
    )
    plain = sketch.matmul(a, b, symmetric=True)
    added = sketch.add(sketch.matmul(a, sketch.transpose(c), symmetric=True), q)
    a, b, c, q = (sketch.values[each] for each in (a, b, c, q))
    got = run(sketch, plain, added)
    assert np.array_equal(got[0], np.triu(a @ b) + np.triu(a @ b, 1).T)
    assert np.array_equal(got[1], np.triu(a @ c.T) + np.triu(a @ c.T, 1).T + q)


def test_a_symmetric_product_of_constants_is_mirrored_too(run):
    sketch = Sketch()
    a, b = sketch.constant(values=[[1], [2]]), sketch.constant(values=[[3, 5]])
    (got,) = run(sketch, sketch.add(sketch.matmul(a, b, symmetric=True), sketch.input(values=0)))
    assert got.tolist() == [[3, 5], [5, 10]]


def test_only_the_other_numbers_are_stored_and_each_once():
    sketch = Sketch()
    matrix = np.eye(12) - np.eye(12, k=-1) + 0.02 * np.eye(12, k=6)
    matrix[3, 4] = 7
    f = sketch.constant(values=matrix)
    fp = sketch.matmul(f, sketch.input(12, 12))
    fpf = sketch.matmul(fp, sketch.transpose(f), symmetric=True)
    plans, sizes = compiled(sketch, "cortex-m4", fpf, sketch.matmul(f, sketch.input(12)))
    assert [type(each) for each in plans] == [SparsePlan] * 3
    assert sizes == [2 * 4]


def test_a_matrix_of_zeros_and_ones_takes_no_data_even_in_a_loop_of_layers(run):
    sketch, order = Sketch(), np.roll(np.arange(40), 3)
    x = y = sketch.input(40, 8)
    for _ in range(6):
        y = sketch.matmul(sketch.constant(values=-np.eye(40)[order]), y)
    assert compiled(sketch, TARGET, y)[1] in ([], [4 * 3 * 4])  # At most the loop's table.
    assert np.array_equal(run(sketch, y)[0], np.roll(sketch.values[x], 18, 0))


@pytest.mark.parametrize(
    ("share", "options", "target", "is_sparse"),
    [
        (0.125, {}, "cortex-m4", True),
        (0.6, {}, TARGET, False),
        (0.125, {"bit_exact": True}, "cortex-m4", False),
        (0.02, {"optimize_for_size": True}, "cortex-m4", True),
        (0.5, {"optimize_for_size": True}, "cortex-m4", False),
    ],
)
def test_zeros_are_skipped_where_that_wins(share, options, target, is_sparse):
    sketch = Sketch()
    matrix = sketch.constant(values=sparse(sketch.random, 48, 48, share))
    (plan,), (size,) = compiled(sketch, target, sketch.matmul(matrix, sketch.input(48)), **options)
    assert isinstance(plan, SparsePlan) == is_sparse == (size < 48 * 48 * 4)


def test_layers_with_a_few_zeros_still_share_their_code():
    sketch = Sketch()
    y = sketch.input(1, 16)
    for _ in range(8):
        y = sketch.matmul(y, sketch.constant(values=sparse(sketch.random, 16, 16, 0.6)))
    assert len(sketch.schedule(y).symbols) == 1


def test_a_sparse_matrix_and_its_transpose_share_their_numbers():
    sketch = Sketch()
    a = sketch.constant(values=sparse(sketch.random, 30, 20))
    both = sketch.matmul(a, sketch.input(20)), sketch.matmul(sketch.input(30), a)
    assert len(compiled(sketch, "cortex-m4", *both)[1]) == 1


def test_for_size_a_matrix_that_is_stored_anyway_is_read_as_it_is():
    sketch = Sketch()
    a = sketch.constant(values=sparse(sketch.random, 48, 48, 0.02))
    both = sketch.matmul(a, sketch.input(48, 4)), sketch.add(a, sketch.input(48, 48))
    assert compiled(sketch, "cortex-m4", *both, optimize_for_size=True)[1] == [48 * 48 * 4]


def test_a_skipped_zero_makes_no_nan_of_an_infinity_unless_bit_exact(run):
    sketch, values = Sketch(), np.ones((16, 8))
    values[0] = np.inf
    product = sketch.matmul(sketch.constant(values=2 * np.eye(16)), sketch.input(values=values))
    assert np.array_equal(run(sketch, product)[0], 2 * values)
    assert np.isnan(run(sketch, product, options={"bit_exact": True})[0][1:]).all()


def uses_of_one_matrix(sketch, size):
    w = sketch.constant(size, size + 1)
    wt = sketch.transpose(w)
    return [
        sketch.matmul(sketch.input(5, size), w),
        sketch.matmul(w, sketch.input(size + 1)),
        sketch.matmul(wt, sketch.input(size, 3)),
        sketch.matmul(sketch.input(30, size + 1), wt),
        sketch.matmul(sketch.input(size, size + 1), wt, symmetric=True),
    ]


@pytest.mark.parametrize("size", [3, 40])
def test_a_matrix_and_its_transpose_are_stored_once(run, size):
    sketch = Sketch()
    outputs, once = uses_of_one_matrix(sketch, size), [4 * size * (size + 1)]
    assert compiled(sketch, "cortex-m4", *outputs)[1] == once
    assert compiled(sketch, TARGET, *outputs, optimize_for_size=True)[1] == once
    for options in ({}, {"optimize_for_size": True}):
        for name, got in zip(outputs, run(sketch, *outputs, options=options), strict=True):
            assert got == pytest.approx(sketch.values[name], abs=1e-5)


def test_a_second_layout_is_stored_where_it_pays(run):
    sketch = Sketch()
    w = sketch.constant(64, 8)
    # Read in place, the second product's B would have to be gathered lane by lane.
    outputs = [
        sketch.matmul(sketch.input(1, 64), w),
        sketch.matmul(sketch.input(1, 8), sketch.transpose(w)),
    ]
    assert compiled(sketch, TARGET, *outputs)[1] == [8 * 64 * 4] * 2
    for name, got in zip(outputs, run(sketch, *outputs), strict=True):
        assert got == pytest.approx(sketch.values[name], abs=1e-5)

"""Factorisations and solves against numpy, and what becomes of a matrix that has no factors."""

import numpy as np
import pytest

from orchestrator.ir.linalg import Diagonal, Factorization, Method, Substitution
from orchestrator.program.buffers import Weights
from orchestrator.program.schedule import RerolledLoop
from tests.marks import slow, slow_except
from tests.program.linalg.programs import STRUCTURES, spd
from tests.program.sketch import Sketch

TARGET = "x86_64-avx2"


@pytest.fixture(autouse=True)
def _needs_target(needs_cpu):
    needs_cpu(TARGET)


def assert_close(got, expected, condition=1):
    limit = 16 * condition * np.finfo(got.dtype).eps * np.abs(expected).max()
    assert np.abs(got - expected).max() <= limit


def meant(matrix, assume):
    parts = {"lower": np.tril(matrix), "upper": np.triu(matrix), "general": matrix}
    return parts.get(assume, np.tril(matrix) + np.tril(matrix, -1).T)


@pytest.mark.parametrize("dtype", ["f32", "f64"])
@pytest.mark.parametrize("size", slow_except([1, 2, 3, 5, 8, 14, 17, 27, 64, 70], 3, 17))
@pytest.mark.parametrize("leaf", ["input", "constant"])
def test_each_structure_agrees_with_numpy(tmp_path, dtype, size, leaf):
    sketch, expected = Sketch(dtype, seed=size), {}
    b, vector = sketch.input(size, 11), sketch.input(size)
    for assume in STRUCTURES:
        matrix = spd(sketch.random, size)
        if assume == "general":
            matrix = sketch.random.permutation(matrix)
        else:  # What the other triangle holds must not matter.
            unread = np.tri(size, k=-1, dtype=bool)
            matrix[unread if assume == "upper" else unread.T] = np.nan
        a = getattr(sketch, leaf)(values=matrix)
        whole = meant(sketch.values[a], assume)
        for right in (b, vector):
            solved = sketch.solve(a, right, assume=assume)
            expected[solved] = np.linalg.solve(whole, sketch.values[right]), np.linalg.cond(whole)
        expected[sketch.inv(a, assume=assume)] = np.linalg.inv(whole), np.linalg.cond(whole)
        if assume == "spd":
            expected[sketch.cholesky(a)] = np.linalg.cholesky(whole), 1
            # With no Cholesky factor to share, a solve has another method.
            alone = sketch.solve(getattr(sketch, leaf)(values=matrix), b, assume=assume)
            expected[alone] = np.linalg.solve(whole, sketch.values[b]), np.linalg.cond(whole)
    for got, each in zip(sketch.run(tmp_path, TARGET, *expected), expected.values(), strict=True):
        assert_close(got, *each)


def test_the_largest_size(tmp_path):
    sketch = Sketch("f64")
    a, b = sketch.input(values=spd(sketch.random, 256)), sketch.input(256, 2)
    solves = [sketch.solve(a, b, assume=each) for each in ("spd", "general")]
    factor = sketch.cholesky(sketch.input(values=sketch.values[a]))
    *solutions, lower = sketch.run(tmp_path, TARGET, *solves, factor)
    for got in solutions:
        assert_close(got, np.linalg.solve(sketch.values[a], sketch.values[b]), 17)
    assert_close(lower, np.linalg.cholesky(sketch.values[a]))


def test_a_factor_has_exact_zeros_and_an_inverse_is_exactly_symmetric(tmp_path):
    sketch = Sketch()
    a = sketch.input(values=spd(sketch.random, 2, 21))
    factor, inverse = sketch.run(tmp_path, TARGET, sketch.cholesky(a), sketch.inv(a, assume="spd"))
    assert not np.triu(factor, 1).any()
    assert np.array_equal(inverse, inverse.swapaxes(1, 2))


def repeated_row(size):
    """Symmetric and semidefinite, with a pivot that is only rounding error."""
    order = [*range(size - 1), size // 3]
    return spd(np.random.default_rng(size), size - 1)[np.ix_(order, order)]


SINGULAR = {
    "zero": np.zeros((3, 3)),
    "ones": np.ones((9, 9)),
    "tenths": np.outer([0.1, 0.3, 0.7], [0.1, 0.3, 0.7]),
    "counting": np.add.outer(np.arange(1, 4), np.arange(3)),
    "a repeated row": repeated_row(7),
    "a repeated row, large": repeated_row(30),
    "an infinite pivot": np.diag([np.inf, 1]),
    "NaN": np.where(np.eye(5, k=-3), np.nan, np.eye(5)),
    "infinity": np.diag([1, np.inf, 1]) + np.diag([np.inf, 0], -1),
}
INDEFINITE = {"negative": -np.eye(2), "at the end": np.diag([*[1] * 18, -1e-3])}


@pytest.mark.parametrize("dtype", ["f32", "f64"])
@pytest.mark.parametrize(
    "options", [{}, slow({"fast_math": True}), slow({"optimize_for_size": True})], ids=str
)
def test_a_matrix_without_factors_gives_no_number(tmp_path, dtype, options):
    sketch, solves, factors = Sketch(dtype), {}, {}
    for name, matrix in (SINGULAR | INDEFINITE).items():
        # A right side that has solutions, any of which would look plausible.
        a, b = sketch.input(values=matrix), sketch.input(values=np.nan_to_num(matrix[0], posinf=1))
        factors[name] = sketch.cholesky(a)
        solves[name, "spd", "alone"] = sketch.solve(sketch.input(values=matrix), b, assume="spd")
        for assume in ["spd", "general"][: 1 + (name in SINGULAR)]:
            solves[name, assume, "solve"] = sketch.solve(a, b, assume=assume)
            solves[name, assume, "inv"] = sketch.inv(a, assume=assume)
    got = sketch.run(tmp_path, TARGET, *solves.values(), *factors.values(), options=options)
    assert [key for key, x in zip(solves, got, strict=False) if np.isfinite(x).any()] == []
    assert all(np.isnan(each[-1, -1]) for each in got[len(solves) :])


@pytest.mark.parametrize("dtype", ["f32", "f64"])
@pytest.mark.parametrize("size", [7, 22])
def test_whichever_pivot_fails_all_of_a_solution_is_nan(tmp_path, dtype, size):
    sketch, identity = Sketch(dtype), np.eye(size)
    # Diagonal, so that only zeros carry the failure to the other rows.
    a = sketch.input(values=identity - 2 * identity * identity[:, None])
    (got,) = sketch.run(tmp_path, TARGET, sketch.solve(a, sketch.input(size, 5), assume="spd"))
    assert np.isnan(got).all()


def solved_by(method, folder, sketch, a, b):
    x = sketch.solve(a, b, assume="general" if method is Method.LU else "spd")
    outputs = [x, sketch.cholesky(a)] if method is Method.CHOLESKY else [x]
    assert methods(sketch.schedule(*outputs)) == [method]
    return sketch.run(folder, TARGET, *outputs)[0]


@pytest.mark.parametrize("method", Method)
def test_a_pivot_without_a_normal_reciprocal_fails(tmp_path, method):
    sketch, scales = Sketch(), np.array([1e-36, 1e37, 1e-39, 1e38])[:, None, None]
    a = sketch.input(values=scales * [[3, 1], [1, 3]])
    got = solved_by(method, tmp_path, sketch, a, sketch.input(values=scales * np.ones((2, 8))))
    assert_close(got[:2], 0.25)
    assert np.isnan(got[2:]).all()


@pytest.mark.parametrize("method", Method)
def test_a_small_pivot_seldom_hides_that_the_next_one_is_zero(tmp_path, method):
    sketch = Sketch()
    roots = sketch.random.integers(-4, 5, (1000, 6, 5))
    a = sketch.input(values=roots @ roots.swapaxes(1, 2))
    got = solved_by(method, tmp_path, sketch, a, sketch.input(6))
    finite = got[np.isfinite(got).any(1)]
    assert len(finite) < 30
    assert (np.abs(finite).max(1) > 100).all()


def test_a_constant_triangle_and_its_transpose_are_stored_once(tmp_path):
    sketch = Sketch()
    whole = spd(sketch.random, 7)
    lower, b = sketch.constant(values=np.linalg.cholesky(whole)), sketch.input(7, 3)
    halfway = sketch.solve(lower, b, assume="lower")
    x = sketch.solve(sketch.transpose(lower), halfway, assume="upper")
    assert len({call.arguments[0].buffer for call in sketch.schedule(x).calls()}) == 1
    assert_close(sketch.run(tmp_path, TARGET, x)[0], np.linalg.solve(whole, sketch.values[b]), 8)


def test_a_zero_on_a_triangles_diagonal_gives_no_number_from_there_on(tmp_path):
    sketch = Sketch()
    a, b = sketch.input(values=np.ones((5, 5)) - np.diag([0, 0, 1, 0, 0])), sketch.input(5)
    solves = (sketch.solve(a, b, assume=each) for each in ("lower", "upper"))
    down, up = sketch.run(tmp_path, TARGET, *solves)
    assert np.isfinite(down).tolist() == np.isfinite(up[::-1]).tolist() == [1, 1, 0, 0, 0]


@pytest.mark.parametrize("assume", ["spd", "general"])
def test_mixed_units_are_not_taken_for_a_singular_matrix(tmp_path, assume):
    sketch, units = Sketch(), 10.0 ** np.array([6, -6, 0, 3, -3, 5])
    a = sketch.input(values=spd(sketch.random, 6) * units * units[:, None])
    b = sketch.input(values=units)
    (got,) = sketch.run(tmp_path, TARGET, sketch.solve(a, b, assume=assume))
    expected = np.linalg.solve(sketch.values[a], sketch.values[b])
    assert_close(got * units.astype(np.float32), expected * units, 16)


def kinds(schedule):
    return [type(call.computation) for call in schedule.calls()]


def methods(schedule):
    work = [call.computation for call in schedule.calls()]
    return [each.method for each in work if isinstance(each, Factorization)]


def test_solves_with_one_matrix_share_its_factors():
    sketch = Sketch()
    a = sketch.input(values=spd(sketch.random, 5))
    of_spd = [sketch.solve(a, sketch.input(5, n), assume="spd") for n in (1, 2)]
    assert methods(sketch.schedule(*of_spd)) == [Method.LDL]
    for other in (sketch.cholesky(a), sketch.inv(a, assume="spd")):
        assert methods(sketch.schedule(*of_spd, other)) == [Method.CHOLESKY]
    general = [sketch.solve(a, sketch.input(5)), sketch.inv(a)]
    assert methods(sketch.schedule(*general)) == [Method.LU]


@pytest.mark.parametrize("order", [1, -1])
def test_a_profile_counts_a_shared_factor_under_its_first_step(order):
    sketch = Sketch()
    a = sketch.input(values=spd(sketch.random, 12))
    outputs = [sketch.cholesky(a), sketch.solve(a, sketch.input(12, 3), assume="spd")]
    schedule = sketch.schedule(*outputs[::order], gen_hlo_profile_printer_data=True)
    assert [(each.flops, each.counted_in) for each in schedule.counters] == [(576, 0), (1440, 1)]


def test_a_constant_is_factored_at_build_time_and_stored_once():
    sketch = Sketch()
    a = sketch.constant(values=spd(sketch.random, 5))
    schedule = sketch.schedule(*(sketch.solve(a, sketch.input(5, n), assume="spd") for n in (1, 2)))
    assert kinds(schedule) == [Substitution] * 4
    diagonals = {call.computation.diagonal for call in schedule.calls()}
    assert diagonals == {Diagonal.UNIT, Diagonal.INVERTED}
    (stored,) = {call.arguments[0].buffer for call in schedule.calls()}
    assert isinstance(stored, Weights)


def test_repeated_solves_with_constants_become_a_loop(tmp_path):
    sketch = Sketch()
    x = sketch.input(6)
    for _ in range(7):
        x = sketch.solve(sketch.constant(values=spd(sketch.random, 6)), x, assume="spd")
    assert RerolledLoop in map(type, sketch.schedule(x).body)
    assert_close(sketch.run(tmp_path, TARGET, x)[0], sketch.values[x], 8)

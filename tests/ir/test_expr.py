"""Expressions are typed, and print as they were written."""

import numpy as np
import pytest

from orchestrator.dtypes import DType
from orchestrator.ir.expr import argument, bitcast, convert, select
from orchestrator.ir.math.activations import leaky_relu, sigmoid
from orchestrator.ir.math.ordering import minimum
from orchestrator.ir.printer import format_assignment
from orchestrator.ir.scalar_function import ScalarFunction

X, Y, WIDE = argument(0, DType.F32), argument(1, DType.F32), argument(1, DType.F64)


@pytest.mark.parametrize("dtype", DType)
def test_the_table_of_types_agrees_with_numpy(dtype):
    theirs = np.dtype(dtype.numpy_name)
    assert (dtype.size, dtype.is_float) == (theirs.itemsize, theirs.kind == "f")


def test_each_node_has_its_type():
    assert (X < 0).dtype is DType.BOOL
    assert [each.dtype for each in select(WIDE < 0, 0, 1).operands[1:]] == [DType.F64] * 2
    assert (bitcast(WIDE, WIDE.dtype.as_bits) >> 3).operands[1].dtype is DType.U64


@pytest.mark.parametrize(
    "write",
    [
        lambda: X + WIDE,
        lambda: select(X, 0, 1),
        lambda: select(X < 0, X, WIDE),
        lambda: X >> 1,
        lambda: argument(0, DType.I32) & 1,
        lambda: argument(0, DType.I32) / 2,
        lambda: convert(X, DType.I64),
        lambda: (X < 0) & (Y < 0),
        lambda: bitcast(X, DType.U64),
        lambda: max(X, Y),
    ],
)
def test_a_mistake_in_types_is_caught_when_it_is_written(write):
    with pytest.raises(TypeError):
        write()


def test_functions_that_were_written_alike_are_equal():
    one, same, other = (ScalarFunction.of(leaky_relu(X + Y, each)) for each in (0.1, 0.1, 0.2))
    assert one == same != other
    assert ScalarFunction.of(X + 0.0) != ScalarFunction.of(X + -0.0)


def test_the_operations_inside_a_call_are_counted():
    assert len(ScalarFunction.of(leaky_relu(X + Y, 0.1) * Y).operations) == 4


@pytest.mark.parametrize(("bound", "count"), [(6.0, 1), (np.inf, 1), (np.nan, 2), (Y, 2)])
def test_only_a_bound_that_may_be_nan_is_tested_for_it(bound, count):
    assert len(ScalarFunction.of(minimum(X, bound)).operations) == count


def test_a_value_that_is_used_twice_is_printed_once():
    total = (X - Y) / 2
    assert format_assignment("c =", total * sigmoid(total) + 0.25, ["a", "b"]) == [
        "t0 = (a - b) / 2",
        "c = (t0 * sigmoid(t0)) + 0.25",
    ]

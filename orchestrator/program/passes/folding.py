"""Computes a primitive whose operands are all constant, with the same bits on every host."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator.ir.expr import Expr, Opcode, inline, nodes
from orchestrator.program import primitives
from orchestrator.program.passes import factoring
from orchestrator.program.primitives import Value

Array = NDArray[Any]

_REDUCTIONS: dict[str, Callable[..., Array]] = {
    "sum": np.sum,
    "prod": np.prod,
    "min": np.min,
    "max": np.max,
}
_OPERATIONS: dict[Opcode, Callable[..., Any]] = {
    Opcode.ADD: np.add,
    Opcode.SUBTRACT: np.subtract,
    Opcode.MULTIPLY: np.multiply,
    Opcode.DIVIDE: np.divide,
    Opcode.MULTIPLY_ADD: lambda x, y, z: x * y + z,
    Opcode.NEGATE: np.negative,
    Opcode.ABS: np.abs,
    Opcode.SQRT: np.sqrt,
    Opcode.LESS: np.less,
    Opcode.EQUAL: np.equal,
    Opcode.IS_NAN: np.isnan,
    Opcode.SELECT: np.where,
    Opcode.SHIFT_LEFT: np.left_shift,
    Opcode.SHIFT_RIGHT: np.right_shift,
    Opcode.OR: np.bitwise_or,
    Opcode.AND: np.bitwise_and,
    Opcode.MULTIPLY_FRACTION: lambda x, y: np.int32(x + (np.int64(x) * y + 2**31 >> 32)),
    Opcode.HALVING_ADD: lambda x, y: (x + y) >> 1,
    Opcode.NEAREST_INTEGER: lambda x: np.rint(x).astype(np.int32),
}


def fold(value: Value, arrays: Sequence[Array]) -> Array:
    """`arrays` are its operands. The result is a view where it can be, to copy no weights."""
    x = arrays[0]
    with np.errstate(all="ignore"):
        match value:
            case primitives.Map():
                return evaluate(value.expr, arrays)
            case primitives.Reduction():
                wide = x.astype(np.float64) if value.dtype.is_float else x
                return reduce(value.fn, wide, value.axes).astype(x.dtype)
            case primitives.Convolution():
                return _convolution(x, arrays[1], value)
            case primitives.Gather():
                return np.take_along_axis(x, arrays[1], value.axis)
            case primitives.Restride():
                strides = value.strides(x.strides)
                return np.lib.stride_tricks.as_strided(x, value.shape, strides, writeable=False)
            case primitives.Pad():
                return np.pad(x, value.widths, constant_values=arrays[1])
            case primitives.Factor():
                return factoring.factor(value.method, x, value.dtype)
            case primitives.Substitute():
                return _substitution(value, x[..., : x.shape[-1], :], arrays[1])
            case primitives.Dot(is_symmetric=True):
                whole = _product(x, arrays[1], value)
                return np.where(np.tri(whole.shape[-1], dtype=bool), whole.swapaxes(-1, -2), whole)
            case primitives.Dot():
                return _product(x, arrays[1], value)
            case primitives.Transpose():
                return x.transpose(value.axes)
            case primitives.Slice():
                from_starts = x[tuple(slice(start, None, step) for start, step, _ in value.ranges)]
                return np.asarray(from_starts[tuple(slice(length) for length in value.shape)])
            case primitives.Concat():
                return np.concatenate(arrays, value.axis)
            case _:
                return x.reshape(value.shape)


def reduce(fn: str, x: Array, axes: tuple[int, ...]) -> Array:
    """The axes stay, with length 1."""
    result = _REDUCTIONS[fn](x, axes, keepdims=True)
    if fn in ("sum", "prod") or x.dtype.kind != "f":
        return result
    # numpy leaves the choice between 0 and -0 to the CPU.
    is_negative = _REDUCTIONS["max" if fn == "min" else "min"](np.signbit(x), axes, keepdims=True)
    return np.where(result == 0, np.where(is_negative, -0.0, 0.0), result)


def _product(a: Array, b: Array, value: Value) -> Array:
    """Term by term: a BLAS would round differently from one host to the next."""
    total = _empty_sum(value)
    for k in range(a.shape[-1]):
        total += np.multiply(a[..., k, None], b[..., None, k, :], dtype=total.dtype)
    return total.astype(value.dtype.numpy_name)


def _empty_sum(value: Value) -> Array:
    return np.zeros(value.shape, np.float64 if value.dtype.is_float else np.int64)


def _substitution(value: primitives.Substitute, triangle: Array, b: Array) -> Array:
    triangle = triangle.swapaxes(-1, -2) if value.is_transposed else triangle
    order = slice(None, None, -1 if value.is_upper else 1)
    lower, b = triangle[..., order, order], b[..., order, :]
    return factoring.substitute(lower, b, value.diagonal)[..., order, :]


def _convolution(windows: Array, weights: Array, value: Value) -> Array:
    total = _empty_sum(value)
    for k, tap in enumerate(np.ndindex(windows.shape[total.ndim :])):
        total += np.multiply(windows[(..., *tap)], weights[..., k, :], dtype=total.dtype)
    return total.astype(value.dtype.numpy_name)


def evaluate(expr: Expr, arrays: Sequence[Array]) -> Array:
    """In pieces, or each of an expression's many nodes would take as much memory as the weights."""
    in_order = list(nodes(inline(expr)))
    result = np.empty(np.broadcast_shapes(*(each.shape for each in arrays)), expr.dtype.numpy_name)
    access: list[Any] = [*(["readonly"] for _ in arrays), ["writeonly"]]
    flags: list[Any] = ["external_loop", "buffered", "zerosize_ok"]
    with np.nditer([*arrays, result], flags, access) as pieces:
        for *arguments, piece in pieces:
            piece[...] = _evaluate_piece(in_order, arguments)
    return result


def _evaluate_piece(in_order: Sequence[Expr], arguments: Sequence[Array]) -> Array:
    values: dict[Expr, Array] = {}
    for node in in_order:
        operands = [values[each] for each in node.operands]
        if node.opcode is Opcode.ARGUMENT:
            values[node] = arguments[int(node.number)]
        elif node.opcode is Opcode.CONSTANT:
            values[node] = np.array([node.number], node.dtype.numpy_name)
        elif node.opcode is Opcode.BITCAST:
            values[node] = operands[0].view(node.dtype.numpy_name)
        elif node.opcode is Opcode.CONVERT:
            values[node] = operands[0].astype(node.dtype.numpy_name)
        elif node.opcode is Opcode.SATURATE:
            values[node] = operands[0].clip(*node.dtype.limits).astype(node.dtype.numpy_name)
        else:
            values[node] = _OPERATIONS[node.opcode](*operands)
    return values[in_order[-1]]

"""Computes at build time what depends on constants alone."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from orchestrator.ir.expr import Formula, Primitive, nodes
from orchestrator.program import primitives
from orchestrator.program.primitives import Value
from orchestrator.reference.kernels import Array

_REDUCTIONS: dict[str, Callable[..., Array]] = {
    "sum": np.sum,
    "prod": np.prod,
    "min": np.min,
    "max": np.max,
}
_OPERATIONS: dict[Primitive, Callable[..., Any]] = {
    Primitive.ADD: np.add,
    Primitive.SUBTRACT: np.subtract,
    Primitive.MULTIPLY: np.multiply,
    Primitive.DIVIDE: np.divide,
    Primitive.MULTIPLY_ADD: lambda x, y, z: x * y + z,
    Primitive.NEGATE: np.negative,
    Primitive.ABS: np.abs,
    Primitive.SQRT: np.sqrt,
    Primitive.IF_LESS: lambda x, y, then, otherwise: np.where(x < y, then, otherwise),
    Primitive.IF_NAN: lambda x, then, otherwise: np.where(np.isnan(x), then, otherwise),
}


def fold(value: Value, arrays: Sequence[Array]) -> Array:
    """`value`, given its operands. Views stay views, so that weights are not copied."""
    x = arrays[0]
    with np.errstate(all="ignore"):
        match value:
            case primitives.Elementwise():
                return evaluate(value.formula, arrays)
            case primitives.Reduction():
                return reduce(value.fn, x.astype(np.float64), value.axes).astype(x.dtype)
            case primitives.Matmul():
                return _product(x, arrays[1], value.shape)
            case primitives.Transpose():
                return x.transpose(value.axes)
            case primitives.Slice():
                ranges = (slice(start, None, step) for start, step, _ in value.ranges)
                return np.asarray(x[tuple(ranges)][tuple(map(slice, value.shape))])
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


def _product(a: Array, b: Array, shape: Sequence[int]) -> Array:
    """Term by term: a BLAS would round differently from one host to the next."""
    total = np.zeros(shape)
    for k in range(a.shape[-1]):
        total += np.multiply(a[..., k, None], b[..., None, k, :], dtype=np.float64)
    return total.astype(a.dtype)


def evaluate(formula: Formula, arrays: Sequence[Array]) -> Array:
    """In pieces, or each of a formula's many nodes would take as much memory as the weights."""
    result = np.empty(np.broadcast_shapes(*(array.shape for array in arrays)), arrays[0].dtype)
    access: list[Any] = [*[["readonly"]] * len(arrays), ["writeonly"]]
    with np.nditer(
        [*arrays, result], ["external_loop", "buffered", "zerosize_ok"], access
    ) as pieces:
        for *arguments, piece in pieces:
            piece[...] = _evaluate_piece(formula, arguments)
    return result


def _evaluate_piece(formula: Formula, arguments: Sequence[Array]) -> Array:
    dtype = arguments[0].dtype
    values: dict[Formula, Array] = {}
    for node in nodes(formula):
        operands = [values[each] for each in node.operands]
        if node.primitive is Primitive.ARGUMENT:
            values[node] = arguments[int(node.number)]
        elif node.primitive is Primitive.CONSTANT:
            values[node] = np.array([node.number], dtype)
        elif node.primitive in _OPERATIONS:
            values[node] = _OPERATIONS[node.primitive](*operands)
        else:
            bits = [each.view(f"u{dtype.itemsize}") for each in operands]
            values[node] = _on_bits(node, bits).view(dtype)
    return values[formula]


def _on_bits(node: Formula, bits: list[Array]) -> Array:
    if node.primitive is Primitive.OR:
        return bits[0] | bits[1]
    if node.primitive is Primitive.AND:
        return bits[0] & bits[1]
    places = int(node.number)
    return bits[0] << places if node.primitive is Primitive.SHIFT_LEFT else bits[0] >> places

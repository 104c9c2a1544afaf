"""Convolutions and matrix products of two quantised tensors."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from orchestrator.fields import expected
from orchestrator.ir.strides import Shape
from orchestrator.program.importers.onnx.quantized.grids import HIGHEST, LOWEST, Grid, Quantized
from orchestrator.program.importers.onnx.quantized.sums import LARGEST_SUM, Term
from orchestrator.program.importers.onnx.translations.view import NodeView
from orchestrator.program.importers.onnx.translations.windowed import convolution_keys
from orchestrator.reference.kernels import Array


def conv(node: NodeView, x: Quantized, w: Quantized) -> Term | None:
    """None, here and below, if a scale or a zero point changes from term to term of a sum."""
    shape, keys = node.shape(w.levels), convolution_keys(node)
    if not _can_multiply(x, w, 0):
        return None

    def product(weights: str, *bias: str) -> str:
        zero_point = int(x.grid.zero_point)
        return node.step("conv_integer", x.levels, weights, *bias, zero_point=zero_point, **keys)

    # One filter of ones serves all filters, unless they read different channels.
    ones = (1 if keys["group"] == 1 else shape[0], *shape[1:])
    columns = (*shape[:1], *[1] * (len(shape) - 2))
    return _term(node, x, w, product, tuple(range(1, len(shape))), ones, columns)


def matmul(node: NodeView, a: Quantized, b: Quantized) -> Term | None:
    shape = node.shape(b.levels)
    is_vector = len(shape) < 2
    if not _can_multiply(a, b, None if is_vector else len(shape) - 1):
        return None

    def product(weights: str, *bias: str) -> str:
        zero_point = int(a.grid.zero_point)
        return node.step("matmul_integer", a.levels, weights, *bias, zero_point=zero_point)

    if is_vector:
        return _term(node, a, b, product, (0,), shape, ())
    return _term(node, a, b, product, (len(shape) - 2,), (shape[-2], 1), shape[-1:])


def gemm(node: NodeView, a: Quantized, b: Quantized) -> Term | None:
    """Without its third input."""
    left = _transposed(node, a) if node.attributes["transA"] else a
    term = matmul(node, left, _transposed(node, b) if node.attributes["transB"] else b)
    return term and replace(term, scale=term.scale * node.attributes["alpha"])


def _transposed(node: NodeView, matrix: Quantized) -> Quantized:
    if (known := node.builder.known.get(matrix.levels)) is None:
        return Quantized(node.step("transpose", matrix.levels), matrix.grid.transposed([1, 0]))
    return Quantized(node.new_constant(known.T, np.int8), matrix.grid.transposed([1, 0]))


def _can_multiply(x: Quantized, w: Quantized, column_axis: int | None) -> bool:
    varying = {
        axis
        for each in (w.grid.scale, w.grid.zero_point)
        for axis, size in enumerate(each.shape)
        if size > 1
    }
    return x.grid.is_per_tensor and varying <= {column_axis}


def _term(
    node: NodeView,
    x: Quantized,
    w: Quantized,
    product: Callable[..., str],
    summed: tuple[int, ...],
    ones: Shape,
    columns: Shape,
) -> Term:
    """`summed` are axes of the weights. Weights of the shape `ones` add up what each result reads
    of x, and `columns` is the shape in which a bias broadcasts against the result."""

    def by_column(numbers: Array) -> Array:
        return numbers.reshape(columns) if numbers.size > 1 else numbers.reshape(())

    w = _centred(node, w)
    plain, excess = product(w.levels), ""
    if w.grid.zero_point.any():
        totals = product(node.new_constant(np.ones(ones), np.int8))
        excess = node.step("mul", totals, node.new_constant(by_column(w.grid.zero_point), np.int32))

    def corrected(name: str) -> str:
        return node.step("sub", name, excess) if excess else name

    def with_bias(bias: Array) -> str | None:
        if bias.size > 1 and bias.shape != (1,) * (bias.ndim - len(columns)) + columns:
            return None
        numbers = np.broadcast_to(bias.ravel(), math.prod(columns))
        return corrected(product(w.levels, node.new_constant(numbers, np.int32)))

    reach = x.grid.reach * by_column(_magnitudes(node, w, summed, columns))
    # The check of every program's sums sees each of the two products, but not their difference.
    if excess and reach.max() > LARGEST_SUM:
        raise expected("sums that i32 can hold", f"up to {reach.max()}", "split the layer")
    scale = x.grid.scale * by_column(w.grid.scale)
    return Term(corrected(plain), np.zeros((), int), scale, np.asarray(reach), with_bias)


def _centred(node: NodeView, w: Quantized) -> Quantized:
    """Takes the zero point off constant weights, if they still fit in i8."""
    if w.grid.zero_point.any() and (known := node.builder.known.get(w.levels)) is not None:
        centred = known - w.grid.zero_point
        if centred.min() >= LOWEST and centred.max() <= HIGHEST:
            grid = Grid(w.grid.scale, np.zeros((), np.int64))
            return Quantized(node.new_constant(centred, np.int8), grid)
    return w


def _magnitudes(node: NodeView, w: Quantized, summed: tuple[int, ...], columns: Shape) -> Array:
    """For each column, the most that the sizes of its weights add up to."""
    if (known := node.builder.known.get(w.levels)) is None:
        return np.asarray(w.grid.reach * math.prod(node.shape(w.levels)[axis] for axis in summed))
    sizes = np.abs(known - w.grid.zero_point.astype(np.int16)).sum(summed, np.int64)
    return np.asarray(sizes.reshape(-1, math.prod(columns)).max(0))


PRODUCTS: dict[str, Callable[[NodeView, Quantized, Quantized], Term | None]] = {
    "Conv": conv,
    "Gemm": gemm,
    "MatMul": matmul,
}

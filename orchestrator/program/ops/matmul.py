"""Matrix products."""

import math
from collections.abc import Sequence

import numpy as np

from orchestrator.fields import Mistake, Switch
from orchestrator.ir.strides import Shape
from orchestrator.program import primitives
from orchestrator.program.ops.base import Op, broadcast, broadcast_axes, sum_rounding, summed_to
from orchestrator.program.primitives import Value
from orchestrator.reference.kernels import Array


class Product(Op):
    """a @ b, and perhaps a bias. A vector is a row on the left and a column on the right; batch
    axes broadcast."""

    factors = (0, 1)

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        a, b = shapes[:2]
        if not a or not b:
            raise Mistake("expected vectors or matrices", "to scale by a number, use mul")
        depth = b[-2] if len(b) > 1 else b[0]
        if a[-1] != depth:
            transposed = "transpose the second; PyTorch stores weights as [out, in]"
            raise Mistake(
                f"expected equal inner dimensions, got {a[-1]} and {depth}",
                transposed if a[-1] == b[-1] else "matmul takes [m, k] and [k, n]",
            )
        batch = broadcast([a[:-2], b[:-2]], "batch axes")
        rows = (a[-2],) if len(a) > 1 else ()
        columns = (b[-1],) if len(b) > 1 else ()
        return (*batch, *rows, *columns)

    def evaluate(self, args: Sequence[Array]) -> Array:
        a, b, *bias = args
        return np.asarray(a @ b + bias[0].reshape(b.shape[1:][-1:]) if bias else a @ b)

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        if position == 2:
            return upstream.reshape(-1, args[2].size)
        a, b = args[:2]
        # In the weights' own type, so that numpy does not make a wider copy of them.
        upstream = upstream.astype(args[1 - position].dtype, copy=False)
        if b.ndim == 1:
            upstream, b = upstream[..., None], b[:, None]
        if a.ndim == 1:
            upstream, a = upstream[..., None, :], a[None]
        share = a.swapaxes(-1, -2) @ upstream if position else upstream @ b.swapaxes(-1, -2)
        return summed_to((a, b)[position].shape, share).reshape(args[position].shape)

    def source_axes(self, shapes: Sequence[Shape], axis: int) -> list[int | None] | None:
        a, b = shapes[:2]
        batch_rank = max(len(a), len(b), 2) - 2
        if axis < batch_rank:
            return [*broadcast_axes([a[:-2], b[:-2]], axis - batch_rank), None][: len(shapes)]
        is_row = axis == batch_rank and len(a) > 1
        axes: list[int | None] = [len(a) - 2, None, None] if is_row else [None, len(b) - 1, 0]
        return axes[: len(shapes)]

    @staticmethod
    def _matrices(args: Sequence[Value]) -> tuple[Value, Value]:
        a, b = args[:2]
        left = a if len(a.shape) > 1 else primitives.reshape(a, (1, *a.shape))
        return left, b if len(b.shape) > 1 else primitives.reshape(b, (*b.shape, 1))

    def flops(self, shapes: Sequence[Shape]) -> int:
        return 2 * shapes[0][-1] * math.prod(self.result_shape(shapes))


class Matmul(Product):
    """a @ b. A vector is a row on the left and a column on the right; batch axes broadcast."""

    name = "matmul"
    arity = (2, 2)
    symmetric: Switch | None = None

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        shape, (a, b) = super().result_shape(shapes), shapes
        rows, columns = a[-2:-1], b[1:][-1:]
        if self.symmetric and (not rows or rows != columns):
            message = f"expected a square result for symmetric, got {[*rows, *columns]}"
            raise Mistake(message, "leave it out, or transpose a factor", "symmetric")
        return shape

    def evaluate(self, args: Sequence[Array]) -> Array:
        whole = super().evaluate(args)
        if not self.symmetric:
            return whole
        return np.where(np.tri(whole.shape[-1], dtype=bool), whole.swapaxes(-1, -2), whole)

    def rounding(self, args: Sequence[Array], result: Array) -> Array:
        a, b = args
        return sum_rounding(result, self.evaluate([np.abs(a), np.abs(b)]), a.shape[-1])

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        if self.symmetric:
            upstream = np.triu(upstream) + np.triu(upstream.swapaxes(-1, -2), 1)
        return super().gradient(position, args, result, upstream)

    def source_axes(self, shapes: Sequence[Shape], axis: int) -> list[int | None] | None:
        return None if self.symmetric else super().source_axes(shapes, axis)

    def lower(self, args: Sequence[Value]) -> Value:
        product = primitives.dot(*self._matrices(args), bool(self.symmetric), may_skip_zeros=True)
        return primitives.reshape(product, self.result_shape([each.shape for each in args]))

    def flops(self, shapes: Sequence[Shape]) -> int:
        flops = super().flops(shapes)
        size = shapes[1][-1]
        return flops * (size + 1) // (2 * size) if self.symmetric else flops


OPS: list[type[Op]] = [Matmul]

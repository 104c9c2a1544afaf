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


class Matmul(Op):
    """a @ b. A vector is a row on the left and a column on the right; batch axes broadcast."""

    name = "matmul"
    arity = (2, 2)
    factors = (0, 1)
    symmetric: Switch | None = None

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        a, b = shapes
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
        if self.symmetric and (not rows or rows != columns):
            message = f"expected a square result for symmetric, got {[*rows, *columns]}"
            raise Mistake(message, "leave it out, or transpose a factor", "symmetric")
        return (*batch, *rows, *columns)

    def evaluate(self, args: Sequence[Array]) -> Array:
        whole = np.asarray(args[0] @ args[1])
        if not self.symmetric:
            return whole
        return np.where(np.tri(whole.shape[-1], dtype=bool), whole.swapaxes(-1, -2), whole)

    def rounding(self, args: Sequence[Array], result: Array) -> Array:
        a, b = args
        return sum_rounding(result, self.evaluate([np.abs(a), np.abs(b)]), a.shape[-1])

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        a, b = args
        # In the weights' own type, so that numpy does not make a wider copy of them.
        upstream = upstream.astype(args[1 - position].dtype, copy=False)
        if self.symmetric:
            upstream = np.triu(upstream) + np.triu(upstream.swapaxes(-1, -2), 1)
        if b.ndim == 1:
            upstream, b = upstream[..., None], b[:, None]
        if a.ndim == 1:
            upstream, a = upstream[..., None, :], a[None]
        share = a.swapaxes(-1, -2) @ upstream if position else upstream @ b.swapaxes(-1, -2)
        return summed_to((a, b)[position].shape, share).reshape(args[position].shape)

    def source_axes(self, shapes: Sequence[Shape], axis: int) -> list[int | None] | None:
        if self.symmetric:
            return None
        a, b = shapes
        batch_rank = max(len(a), len(b), 2) - 2
        if axis < batch_rank:
            return broadcast_axes([a[:-2], b[:-2]], axis - batch_rank)
        is_row = axis == batch_rank and len(a) > 1
        return [len(a) - 2, None] if is_row else [None, len(b) - 1]

    def lower(self, args: Sequence[Value]) -> Value:
        a, b = args
        left = a if len(a.shape) > 1 else primitives.reshape(a, (1, *a.shape))
        right = b if len(b.shape) > 1 else primitives.reshape(b, (*b.shape, 1))
        product = primitives.dot(left, right, bool(self.symmetric), may_skip_zeros=True)
        return primitives.reshape(product, self.result_shape([a.shape, b.shape]))

    def flops(self, shapes: Sequence[Shape]) -> int:
        results = math.prod(shape := self.result_shape(shapes))
        if self.symmetric:
            results = results * (shape[-1] + 1) // (2 * shape[-1])
        return 2 * shapes[0][-1] * results


OPS: list[type[Op]] = [Matmul]

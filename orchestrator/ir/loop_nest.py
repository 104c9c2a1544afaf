"""Every computation that is not a matmul: elementwise work, copies and reductions."""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.dtypes import DType
from orchestrator.ir.expr import Expr
from orchestrator.ir.scalar_function import ScalarFunction
from orchestrator.ir.strides import Access, Layout, Shape, merge_axes


@dataclass(frozen=True)
class LoopNest:
    """result = body(inputs), at every point of the loops.

    With a `reduction`, the body's values are combined along the loops in which the result stays
    where it is. No input overlaps the result.
    """

    sizes: Shape
    """Of the loops, from the outermost. There is at least one."""
    inputs: tuple[Access, ...]
    result: Access
    body: ScalarFunction
    reduction: str | None
    """sum, prod, min or max."""

    @property
    def accesses(self) -> tuple[Access, ...]:
        """In the order of the function's parameters."""
        return (*self.inputs, self.result)

    @property
    def dtype(self) -> DType:
        return self.result.dtype

    @property
    def parallel_axes(self) -> list[int]:
        """The loops that are not reduced."""
        return [axis for axis in range(len(self.sizes)) if not self.reduces(axis)]

    def reduces(self, axis: int) -> bool:
        return self.result.strides[axis] == 0


def loop_nest(
    body: Expr, inputs: Sequence[tuple[DType, Layout]], result: Layout, reduction: str | None
) -> LoopNest:
    """All layouts have the shape of the loops. These are ordered so that memory is walked in
    order, the result's or in a reduction the inputs', and are merged where they can be."""
    layouts = [*(layout for _, layout in inputs), result]

    def step(axis: int) -> int:
        if reduction:
            return max(abs(layout.strides[axis]) for _, layout in inputs)
        return result.strides[axis]

    order = sorted(range(len(result.shape)), key=step, reverse=True)
    *input_layouts, result = merge_axes([layout.transposed(order) for layout in layouts])
    if not result.shape:
        result = Layout.tight((1,))
        input_layouts = [result for _ in inputs]
    accesses = tuple(
        Access(f"x{position}", inputs[position][0], layout.strides)
        for position, layout in enumerate(input_layouts)
    )
    return LoopNest(
        result.shape,
        accesses,
        Access("y", body.dtype, result.strides),
        ScalarFunction.of(body),
        reduction if 0 in result.strides else None,
    )

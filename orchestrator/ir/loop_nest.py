"""The computation for elementwise work, copies, gathers and reductions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from orchestrator.dtypes import KERNEL_TYPES, DType
from orchestrator.ir.expr import Expr, Opcode, argument
from orchestrator.ir.scalar_function import ScalarFunction
from orchestrator.ir.strides import Access, Layout, Shape, merge_axes


class Index(NamedTuple):
    """Makes a nest a gather. At each point, its one input is read so many elements further on:
    the i32 or u8 that `access` has there, times `stride`."""

    access: Access
    stride: int


@dataclass(frozen=True)
class LoopNest:
    """result = body(inputs), at every point of the loops.

    With a `reduction`, the body's values are combined along the loops in which the result stays
    where it is. No input overlaps the result, unless it `is_in_place`.
    """

    sizes: Shape
    """Of the loops, from the outermost. There is at least one."""
    inputs: tuple[Access, ...]
    result: Access
    body: ScalarFunction
    reduction: str | None
    """sum, prod, min or max."""
    index: Index | None = None
    is_in_place: bool = False
    """The result may overlap inputs, if it starts at least `least_lag` bytes below each. So the
    code must go through the points in order, and must not load a point's inputs once it has stored
    the result of that point or of a later one, as a last vector that steps back would."""

    @property
    def accesses(self) -> tuple[Access, ...]:
        """In the order of the function's parameters."""
        return (*self.inputs, *([self.index.access] if self.index else []), self.result)

    @property
    def has_one_type(self) -> bool:
        """Whether all its tensors, and all floats in its body, have one of the kernels' types."""
        types = {each.dtype for each in self.inputs} | self.body.float_types
        return types == {self.dtype} and self.dtype in KERNEL_TYPES

    @property
    def is_on_bytes(self) -> bool:
        """Whether it has a tensor of i8, u8 or booleans, and computes with integers only."""
        dtypes = {each.dtype for each in self.accesses} | self.body.float_types
        return any(t.size == 1 for t in dtypes) and not any(t.is_float for t in dtypes)

    @property
    def indexes_each_element(self) -> bool:
        return self.index is not None and self.index.access.strides[-1] != 0

    @property
    def moves_rows_of_bytes(self) -> bool:
        """Whether its innermost loop copies neighbouring bytes, or fills them with one."""
        is_copy = not self.reduction and self.body.expr.opcode is Opcode.ARGUMENT
        if not is_copy or len(self.inputs) != 1 or self.indexes_each_element:
            return False
        writes_bytes_in_a_row = self.dtype.size == 1 and self.result.strides[-1] == 1
        return writes_bytes_in_a_row and self.inputs[0].strides[-1] in (0, 1)

    @property
    def dtype(self) -> DType:
        return self.result.dtype

    @property
    def parallel_axes(self) -> list[int]:
        """The loops that are not reduced."""
        return [axis for axis in range(len(self.sizes)) if not self.reduces(axis)]

    def reduces(self, axis: int) -> bool:
        return self.result.strides[axis] == 0

    def least_lag(self, source: Access) -> int | None:
        """The bytes by which the result must start below this input, so that it overwrites only
        what has been read. None if it cannot lie over it."""
        is_table = self.index is not None and source is self.inputs[0]
        is_transposed = any(abs(each.strides[-1]) > 1 for each in self.accesses)
        if self.reduction or is_table or is_transposed or not self._ascends(source):
            return None
        written, read = self.dtype.size, source.dtype.size
        loops = zip(self.sizes, self.result.strides, source.strides, strict=True)
        # How far the stores gain on the loads over each loop.
        gains = [(size - 1) * (out * written - step * read) for size, out, step in loops]
        return max(0, written - read) + sum(max(0, gain) for gain in gains)

    def _ascends(self, access: Access) -> bool:
        """Whether each point has a higher address than the one before."""
        return all(
            stride >= Layout(self.sizes[axis + 1 :], access.strides[axis + 1 :]).extent
            for axis, stride in enumerate(access.strides)
        )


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


def gather_nest(
    dtype: DType, stride: int, table: Layout, indices: tuple[DType, Layout], result: Layout
) -> LoopNest:
    """`table` has the stride 0 along the axis that is indexed, and `stride` is its real one."""
    nest = loop_nest(argument(0, dtype), [(dtype, table), indices], result, None)
    return replace(nest, inputs=nest.inputs[:1], index=Index(nest.inputs[1], stride))

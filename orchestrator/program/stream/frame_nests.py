"""Writes a matmul or a loop nest as the one computation that a stream has for both."""

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from orchestrator.dtypes import DType
from orchestrator.ir.expr import Expr, argument, substitute
from orchestrator.ir.frames import FrameNest, Signal
from orchestrator.ir.loop_nest import LoopNest
from orchestrator.ir.math.ordering import maximum, minimum
from orchestrator.ir.matmul import Axis, Matmul, Matrix
from orchestrator.ir.scalar_function import ScalarFunction
from orchestrator.ir.strides import Access, Shape
from orchestrator.program.buffers import Address
from orchestrator.program.schedule import Call

_COMBINE: dict[str, Callable[[Expr, Expr], Expr]] = {
    "sum": operator.add,
    "prod": operator.mul,
    "min": minimum,
    "max": maximum,
}


class Unplaced(NamedTuple):
    nest: FrameNest
    """Its signals still have a stride for each of the `parallel` loops, and no form."""
    parallel: Shape
    addresses: list[Address]
    """For each of its signals."""


def as_frame_nest(call: Call) -> Unplaced:
    work = call.computation
    if isinstance(work, Matmul):
        (nest, parallel), names = _of_matmul(work), work.parameters
    else:
        assert isinstance(work, LoopNest)
        (nest, parallel), names = _of_loop_nest(work), tuple(a.name for a in work.accesses)
    by_name = dict(zip(names, call.arguments, strict=True))
    return Unplaced(nest, parallel, [by_name[each.name] for each in nest.signals])


def _of_matmul(matmul: Matmul) -> tuple[FrameNest, Shape]:
    window, dtype = matmul.window, matmul.accumulator

    def signal(matrix: Matrix, is_factor: bool = False) -> Signal:
        along_k = (*(matrix.tap_strides(window) if window else ()), matrix.k) if is_factor else ()
        return Signal(matrix.name, matrix.dtype, (*matrix.strides[: Axis.K], *along_k))

    inputs = [signal(each) for each in matmul.epilogue_inputs]
    bias = next((signal(each.matrix) for each in matmul.addends), None)
    total, *others = (argument(position, dtype) for position in range(len(inputs) + 2))
    if matmul.alpha != 1:
        total *= matmul.alpha
        if bias:  # It must not be scaled, so it cannot be what the sum starts from.
            total, inputs, bias = total + others[-1], [*inputs, bias], None
    if matmul.epilogue:
        total = substitute(matmul.epilogue.function.expr, [total, *others])
    nest = FrameNest(
        None,
        1,
        signal(matmul.c),
        ScalarFunction.of(total),
        tuple(inputs),
        (*(tap.length for tap in (window.taps if window else ())), matmul.run),
        (signal(matmul.a, is_factor=True), signal(matmul.b, is_factor=True)),
        bias=bias,
    )
    return nest, (*matmul.batch, matmul.m, matmul.n)


def _of_loop_nest(loops: LoopNest) -> tuple[FrameNest, Shape]:
    assert not loops.index, "a stream gathers only by known indices, which are slices by now"
    reduced = [a for a in range(len(loops.sizes)) if loops.reduction and loops.reduces(a)]
    parallel = [axis for axis in range(len(loops.sizes)) if axis not in reduced]

    def signal(access: Access, axes: Sequence[int]) -> Signal:
        return Signal(access.name, access.dtype, tuple(access.strides[axis] for axis in axes))

    result, shape = signal(loops.result, parallel), tuple(loops.sizes[axis] for axis in parallel)
    inputs = tuple(signal(each, [*parallel, *reduced]) for each in loops.inputs)
    if not loops.reduction:
        return FrameNest(None, 1, result, loops.body, inputs), shape
    total = argument(0, loops.dtype)
    terms = [argument(position, each.dtype) for position, each in enumerate(inputs, 1)]
    fold = _COMBINE[loops.reduction](total, substitute(loops.body.expr, terms))
    nest = FrameNest(
        None,
        1,
        result,
        ScalarFunction.of(total),
        reduced=tuple(loops.sizes[axis] for axis in reduced),
        terms=inputs,
        fold=ScalarFunction.of(fold),
        bias=_identity(loops.reduction, loops.dtype),
    )
    return nest, shape


def _identity(reduction: str, dtype: DType) -> float | None:
    lowest, highest = dtype.limits
    return {"prod": 1, "min": highest, "max": lowest}.get(reduction)

"""Gives each value a view of a buffer, and turns each fused group into a call.

A first pass goes from the outputs backwards, and finds destinations: a value that ends up in an
output, a concatenation, a padded tensor or a ring is computed right there. The second goes forwards
and makes the calls. Reshapes, transposes, slices and windows are only views, and are copied where
no strides would do.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import ceil, prod

from orchestrator.dtypes import DType
from orchestrator.ir.expr import argument
from orchestrator.ir.frames import SPAN, FrameRecurrence, Signal
from orchestrator.ir.loop_nest import gather_nest, loop_nest
from orchestrator.ir.strides import tight_strides
from orchestrator.program import primitives
from orchestrator.program.buffers import Address, Ring, View, Weights, temporary_for
from orchestrator.program.passes.borders import borders, inside, padded_temporary
from orchestrator.program.passes.epilogue_fusion import MatmulGroup, SideInput
from orchestrator.program.passes.fusion import Fused, Group, LoopGroup, fuse
from orchestrator.program.passes.linalg_calls import linalg_call
from orchestrator.program.passes.lowering import lower_step
from orchestrator.program.passes.matmul_calls import matmul_of
from orchestrator.program.passes.rewriting import Lowered
from orchestrator.program.primitives import Value
from orchestrator.program.schedule import Call, ScanLoop


def bufferize(
    fused: Fused,
    inputs: Sequence[View],
    outputs: Sequence[View | None] = (),
    given: Mapping[Value, View] = {},
) -> tuple[tuple[Call | ScanLoop, ...], list[View]]:
    """Also returns the view of each output. One that is given none stays where it is. Other values
    may be `given` their destinations too."""
    lowered = fused.lowered
    placed = [(value, view) for value, view in zip(lowered.outputs, outputs, strict=False) if view]
    destinations = _find_destinations(lowered, {**given, **dict(placed)})
    views = dict(zip(lowered.inputs, inputs, strict=True))
    builder = _CallBuilder(views, destinations, lowered.step_of)
    for value in lowered.values:
        group = fused.group_of.get(value)
        if group is None or value is group.members[-1]:
            builder.add(value, group)
    for value, output in placed:
        # This copies only an output that is an input, a constant or another output.
        builder.copy(builder.views[value], output, [value])
    return tuple(builder.calls), [builder.views[each] for each in lowered.outputs]


def copy_call(source: View, target: View) -> Call:
    """`source` broadcasts."""
    typed = [(source.dtype, source.broadcast(target.shape))]
    nest = loop_nest(argument(0, source.dtype), typed, target, None)
    return Call(nest, (source.address, target.address), ())


def _find_destinations(lowered: Lowered, outputs: Mapping[Value, View]) -> dict[Value, View]:
    destinations = {value: view for value, view in outputs.items() if value.operands}
    for value in reversed(lowered.values):
        if isinstance(value, primitives.History):
            destinations[value] = _ring(value)
        elif value not in destinations and isinstance(value, primitives.Pad):
            destinations[value] = padded_temporary(value, lowered)
        elif value not in destinations and _is_never_a_view(value):
            destinations[value] = temporary_for(value)
        if value in destinations:
            for operand, view in _operand_destinations(value, destinations[value]):
                if view and operand.operands:
                    destinations.setdefault(operand, view)
    return destinations


def _is_never_a_view(value: Value) -> bool:
    """Whether it only moves elements, and yet needs memory of its own."""
    match value:
        case primitives.Reshape(operands=(primitives.Transpose() as transpose,)):
            transposed = temporary_for(transpose.operands[0]).transposed(transpose.axes)
            return transposed.reshaped(value.shape) is None
        case primitives.Reshape(operands=(primitives.Restride() as repeated,)):
            return (
                _restrided(temporary_for(repeated.operands[0]), repeated).reshaped(value.shape)
                is None
            )
    return isinstance(value, primitives.Concat)


def _operand_destinations(value: Value, view: View) -> Iterator[tuple[Value, View | None]]:
    """Where its operands must be computed for `value` to end up in `view` with no copy."""
    match value:
        case primitives.Reshape(operands=(operand,)):
            yield operand, view.reshaped(operand.shape)
        # If the last axis moved, the operand's vectors would have to be stored lane by lane.
        case primitives.Transpose(operands=(operand,), axes=axes) if axes[-1] == max(axes):
            yield operand, view.transposed(primitives.inverse_order(axes))
        case primitives.Concat():
            yield from _concatenated_parts(value, view)
        case primitives.Pad():
            yield value.operands[0], view.sliced(inside(value))
        case primitives.History():
            yield value.operands[0], _newest_frame(value, view)


def _concatenated_parts(value: primitives.Concat, whole: View) -> Iterator[tuple[Value, View]]:
    start = 0
    for operand in value.operands:
        yield operand, whole.sliced_axis(value.axis, start, operand.shape[value.axis])
        start += operand.shape[value.axis]


def _restrided(view: View, value: primitives.Restride) -> View:
    return replace(view, shape=value.shape, strides=value.strides(view.strides))


def _ring(history: primitives.History) -> View:
    (frame,), axis = history.operands, history.axis
    ring = Ring(frame.dtype, prod(frame.shape), history.shape[axis] - 1)
    strides = list(tight_strides(frame.shape))
    strides[axis] = Ring.FRAME
    return View(history.shape, tuple(strides), frame.dtype, Address(ring, 0))


def _newest_frame(history: primitives.History, ring: View) -> View:
    return ring.sliced_axis(history.axis, history.shape[history.axis] - 1, 1)


class _CallBuilder:
    def __init__(
        self,
        views: dict[Value, View],
        destinations: Mapping[Value, View],
        step_of: Mapping[Value, int],
    ) -> None:
        self.views = views
        self.calls: list[Call | ScanLoop] = []
        self._destinations = destinations
        self._step_of = step_of

    def add(self, value: Value, group: Group | None) -> None:
        """Gives the value its view, after any calls that fill it."""
        destination = self._destinations.get(value)
        if isinstance(group, MatmulGroup):
            view = self._call_matmul(group, destination)
        elif isinstance(group, LoopGroup):
            view = self._call_loops(group, destination or temporary_for(value))
        elif isinstance(value, primitives.Gather):
            view = self._call_gather(value, destination or temporary_for(value))
        elif isinstance(value, primitives.Factor | primitives.Substitute):
            view = self._call_linalg(value, destination)
        elif isinstance(value, primitives.Scan):
            view = self._call_in_loop(value)
        elif isinstance(value, primitives.Recurrence):
            view = self._call_recurrence(value)
        else:
            view = self._view_of(value)
        self.views[value] = self.copy(view, destination or view, [value])

    def copy(self, source: View, target: View, causes: Sequence[Value]) -> View:
        """The copy is listed under the steps that its `causes` come from."""
        if source != target:
            self.calls.append(replace(copy_call(source, target), steps=self._steps(causes)))
        return target

    def _tight_copy(self, value: Value, cause: Value) -> View:
        return self.copy(self.views[value], temporary_for(value), [cause, value])

    def _view_of(self, value: Value) -> View:
        match value:
            case primitives.Constant():
                return View.of_whole(Weights.of(value.name, value.array), value.dtype, value.shape)
            case primitives.Transpose(operands=(operand,)):
                return self.views[operand].transposed(value.axes)
            case primitives.Slice(operands=(operand,)):
                return self.views[operand].sliced(value.ranges)
            case primitives.Reshape(operands=(operand,)):
                if view := self.views[operand].reshaped(value.shape):
                    return view
                buffer = self._tight_copy(operand, cause=value).address.buffer
                return View.of_whole(buffer, value.dtype, value.shape)
            case primitives.Concat():
                for operand, part in _concatenated_parts(value, self._destinations[value]):
                    self.copy(self.views[operand], part, [value])
                return self._destinations[value]
            case primitives.Pad(operands=(operand, fill)):
                whole = self._destinations[value]
                self.copy(self.views[operand], whole.sliced(inside(value)), [value])
                for border in borders(value, whole):
                    self.copy(self.views[fill], border, [value])
                return whole
            case primitives.History(operands=(operand,)):
                ring = self._destinations[value]
                self.copy(self.views[operand], _newest_frame(value, ring), [value])
                return ring
            case primitives.Restride(operands=(operand,)):
                view = self.views[operand]
                is_in_order = (
                    min(view.strides, default=0) >= 0 and max(view.strides[-1:], default=0) <= 1
                )
                if isinstance(value, primitives.Windows) and not is_in_order:
                    view = self._tight_copy(operand, cause=value)
                return _restrided(view, value)
        return self.views[value]

    def _call_gather(self, value: primitives.Gather, result: View) -> View:
        table, indices = (self.views[each] for each in value.operands)
        start = table.sliced_axis(value.axis, 0, 1).broadcast(value.shape)
        chosen = indices.broadcast(value.shape)
        typed = DType.U8 if indices.dtype.size == 1 else indices.dtype, chosen
        nest = gather_nest(value.dtype, table.strides[value.axis], start, typed, result)
        arguments = (table.address, indices.address, result.address)
        self.calls.append(Call(nest, arguments, self._steps([value])))
        return result

    def _call_linalg(
        self, value: primitives.Factor | primitives.Substitute, destination: View | None
    ) -> View:
        """It reads its own result again, in vectors."""
        has_rows = destination and destination.strides[-1] in (0, 1)
        result = destination if destination and has_rows else temporary_for(value)
        views = [*(self.views[each] for each in value.operands), result]
        self.calls.append(Call(*linalg_call(value, views), self._steps([value])))
        return result

    def _call_in_loop(self, scan: primitives.Scan) -> View:
        """All states lie in one buffer. Each step reads one, and writes the next."""
        steps, *shape = scan.shape
        states = temporary_for(replace(scan, shape=(steps + 1, *shape)))
        initial, *others = (self.views[each] for each in scan.operands)
        first = states.sliced_axis(0, 0, 1)
        self.copy(initial.broadcast(first.shape), first, [scan])
        sequences = [each.row_by_row() for each in others[: scan.sequence_count]]
        inputs = [states.row_by_row(), *sequences, *others[len(sequences) :]]
        step = fuse(lower_step(scan, self._step_of[scan]))
        body, _ = bufferize(step, inputs, [states.row_by_row(1)])
        calls = tuple(each for each in body if isinstance(each, Call))
        assert len(calls) == len(body), "no recurrence has another in its step"
        self.calls.append(ScanLoop(steps, calls))
        return states.sliced_axis(0, 1, steps)

    def _call_recurrence(self, value: primitives.Recurrence) -> View:
        x, slots, *weights = (self.views[each] for each in value.operands)
        # A row of a pass has room for SPAN numbers.
        spare = temporary_for(replace(value, shape=(ceil(value.cell.padded_size / SPAN),)))
        views = [x, slots, *weights, spare, result := temporary_for(value)]
        tight = partial(Signal, dtype=value.dtype, strides=(1,))
        work = FrameRecurrence(
            None,
            value.cell,
            x.shape[0],
            input=Signal("x", value.dtype, x.strides),
            slots=tight("slots"),
            weights=tuple(tight(f"w{number}") for number in range(len(weights))),
            spare=tight("spare"),
            result=tight("y"),
        )
        self.calls.append(Call(work, tuple(each.address for each in views), self._steps([value])))
        return result

    def _call_loops(self, group: LoopGroup, result: View) -> View:
        (body, inputs), last = group.body(), group.members[-1]
        reduction = last.fn if isinstance(last, primitives.Reduction) else None
        views = [self.views[each] for each in inputs]
        typed = [(each.dtype, each.broadcast(group.shape)) for each in views]
        nest = loop_nest(body, typed, result.broadcast(group.shape), reduction)
        arguments = tuple(view.address for view in (*views, result))
        self.calls.append(Call(nest, arguments, self._steps([last, *group.members])))
        return result

    def _call_matmul(self, group: MatmulGroup, destination: View | None) -> View:
        dot, last = group.dot, group.members[-1]
        a, b = dot.operands
        # A copy of a convolution's windows would be many times as large as its input.
        views = {
            "a": self.views[a] if isinstance(dot, primitives.Convolution) else self._factor(a, dot)
        }
        views["b"] = self._factor(b, dot)
        if group.bias:
            views["bias"] = self._side_input(group.bias, dot)
        expr, side_inputs = group.epilogue_expr()
        input_names = [f"x{number}" for number in range(len(side_inputs))]
        for name, side in zip(input_names, side_inputs, strict=True):
            views[name] = self._side_input(side, dot)
        c = destination.reshaped(dot.shape) if destination else None
        if destination is None or c is None or c.strides[-1] > 1:
            destination = temporary_for(last)
            c = View.of_whole(destination.address.buffer, last.dtype, dot.shape)
        views["c"] = c

        matmul = matmul_of(group, views, expr, input_names)
        arguments = tuple(views[name].address for name in matmul.parameters)
        self.calls.append(Call(matmul, arguments, self._steps(group.members)))
        return destination

    def _factor(self, value: Value, dot: Value) -> View:
        """A factor is read many times. So it is copied first, unless one of its last two axes is
        contiguous and none runs backwards."""
        view = self.views[value]
        is_fast_to_read = min(view.strides) >= 0 and min(view.strides[-2:]) <= 1
        return view if is_fast_to_read else self._tight_copy(value, cause=dot)

    def _side_input(self, side: SideInput, dot: Value) -> View:
        """With the product's axes. It is copied first if its rows would have to be gathered."""
        view = self.views[side.value].broadcast(side.shape).reshaped(dot.shape)
        if view is None or view.strides[-1] not in (0, 1):
            copied = self._tight_copy(side.value, cause=dot)
            view = copied.broadcast(side.shape).reshaped(dot.shape)
        assert view, "fusion takes only inputs for which a tight copy will do"
        return view

    def _steps(self, values: Sequence[Value]) -> tuple[int, ...]:
        return tuple(dict.fromkeys(self._step_of[v] for v in values if v in self._step_of))

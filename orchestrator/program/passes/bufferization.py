"""Gives each value a view of a buffer, and turns each fused group into a call.

A first pass goes from the outputs backwards, and finds destinations: a value that ends up in an
output or in a concatenation is computed right there. The second goes forwards and makes the calls.
Reshapes, transposes and slices are only views, and are copied where no strides would do.
"""

from collections.abc import Iterator, Mapping, Sequence
from math import prod

from orchestrator.ir.expr import Expr, argument
from orchestrator.ir.loop_nest import loop_nest
from orchestrator.ir.matmul import Addend, Epilogue, Matmul, Matrix
from orchestrator.ir.scalar_function import ScalarFunction
from orchestrator.ir.strides import Layout, Shape, merge_axes
from orchestrator.program import primitives
from orchestrator.program.buffers import Argument, Temporary, View, Weights
from orchestrator.program.model import Program
from orchestrator.program.passes.epilogue_fusion import MatmulGroup, SideInput
from orchestrator.program.passes.fusion import Fused, Group, LoopGroup
from orchestrator.program.primitives import Range, Value
from orchestrator.program.schedule import Call, Schedule, Scratch


def bufferize(program: Program, fused: Fused) -> Schedule:
    lowered = fused.lowered
    ports = [
        (value, View.of_whole(Argument(position), value.dtype, value.shape))
        for position, value in enumerate([*lowered.inputs, *lowered.outputs])
    ]
    inputs, outputs = ports[: len(lowered.inputs)], ports[len(lowered.inputs) :]
    destinations = _find_destinations(lowered.values, dict(outputs))
    builder = _CallBuilder(dict(inputs), destinations, lowered.step_of)
    for value in lowered.values:
        group = fused.group_of.get(value)
        if group is None or value is group.members[-1]:
            builder.add(value, group)
    for value, output in outputs:
        # This copies only an output that is an input, a constant or another output.
        builder.copy(builder.views[value], output, [value])
    return Schedule(program, tuple(builder.calls), Scratch(0, 1, {}))


def _find_destinations(values: list[Value], outputs: Mapping[Value, View]) -> dict[Value, View]:
    destinations = {value: view for value, view in outputs.items() if value.operands}
    for value in reversed(values):
        if value not in destinations and _is_never_a_view(value):
            destinations[value] = _temporary(value)
        if value in destinations:
            for operand, view in _operand_destinations(value, destinations[value]):
                if view and operand.operands:
                    destinations.setdefault(operand, view)
    return destinations


def _is_never_a_view(value: Value) -> bool:
    """Whether it only moves elements, and yet needs memory of its own."""
    match value:
        case primitives.Reshape(operands=(primitives.Transpose() as transpose,)):
            transposed = _temporary(transpose.operands[0]).transposed(transpose.axes)
            return transposed.reshaped(value.shape) is None
    return isinstance(value, primitives.Concat)


def _operand_destinations(value: Value, view: View) -> Iterator[tuple[Value, View | None]]:
    """Where its operands must be computed for `value` to end up in `view` with no copy."""
    match value:
        case primitives.Reshape(operands=(operand,)):
            yield operand, view.reshaped(operand.shape)
        # If the last axis moved, the operand's vectors would have to be stored lane by lane.
        case primitives.Transpose(operands=(operand,), axes=axes) if axes[-1] == max(axes):
            yield operand, view.transposed([axes.index(axis) for axis in sorted(axes)])
        case primitives.Concat():
            yield from _concatenated_parts(value, view)


def _concatenated_parts(value: primitives.Concat, whole: View) -> Iterator[tuple[Value, View]]:
    start = 0
    for operand in value.operands:
        ranges = [Range(0, 1, length) for length in operand.shape]
        ranges[value.axis] = Range(start, 1, operand.shape[value.axis])
        yield operand, whole.sliced(ranges)
        start += operand.shape[value.axis]


def _temporary(value: Value) -> View:
    buffer = Temporary(prod(value.shape) * value.dtype.size)
    return View.of_whole(buffer, value.dtype, value.shape)


def _as_matrices(views: Mapping[str, View]) -> tuple[Shape, dict[str, Matrix]]:
    """The sizes of a matmul's loops, and each view's strides in them. The views other than `a` and
    `b` have the shape of `c`."""
    (*batch, m, n), k = views["c"].shape, views["a"].shape[-1]
    strides = {}
    for name, view in views.items():
        if name == "a":
            *outer, along_m, along_k = view.broadcast((*batch, m, k)).strides
            strides[name] = (*outer, along_m, 0, along_k)
        elif name == "b":
            *outer, along_k, along_n = view.broadcast((*batch, k, n)).strides
            strides[name] = (*outer, 0, along_n, along_k)
        else:
            strides[name] = (*view.strides, 0)
    # Products that share B merge into one taller product, if their rows follow each other evenly.
    rows = [Layout((*batch, m), each[:-2]) for each in strides.values()]
    merged = dict(zip(views, merge_axes(rows), strict=True))
    if not merged["b"].shape or merged["b"].strides[-1] != 0:
        # M was 1, so merging dropped it, and no batch axis can take its place.
        merged = {name: Layout((*e.shape, 1), (*e.strides, 0)) for name, e in merged.items()}
    matrices = {
        name: Matrix(
            name,
            view.dtype,
            (*merged[name].strides, *strides[name][-2:]),
            is_packable=name == "b" and isinstance(view.address.buffer, Weights),
        )
        for name, view in views.items()
    }
    return (*merged["c"].shape, n, k), matrices


class _CallBuilder:
    def __init__(
        self,
        views: dict[Value, View],
        destinations: Mapping[Value, View],
        step_of: Mapping[Value, int],
    ) -> None:
        self.views = views
        self.calls: list[Call] = []
        self._destinations = destinations
        self._step_of = step_of

    def add(self, value: Value, group: Group | None) -> None:
        """Gives the value its view, after any calls that fill it."""
        destination = self._destinations.get(value)
        if isinstance(group, MatmulGroup):
            view = self._call_matmul(group, destination)
        elif isinstance(group, LoopGroup):
            view = self._call_loops(group, destination or _temporary(value))
        else:
            view = self._view_of(value)
        self.views[value] = self.copy(view, destination or view, [value])

    def copy(self, source: View, target: View, causes: Sequence[Value]) -> View:
        """The copy is listed under the steps that its `causes` come from."""
        if source != target:
            self._add_nest(argument(0, source.dtype), [source], target, target.shape, None, causes)
        return target

    def _tight_copy(self, value: Value, cause: Value) -> View:
        return self.copy(self.views[value], _temporary(value), [cause, value])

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
        return self.views[value]

    def _call_loops(self, group: LoopGroup, result: View) -> View:
        (body, inputs), last = group.body(), group.members[-1]
        reduction = last.fn if isinstance(last, primitives.Reduction) else None
        views = [self.views[each] for each in inputs]
        self._add_nest(body, views, result, group.shape, reduction, [last, *group.members])
        return result

    def _add_nest(
        self,
        body: Expr,
        inputs: Sequence[View],
        result: View,
        shape: Shape,
        reduction: str | None,
        members: Sequence[Value],
    ) -> None:
        typed = [(each.dtype, each.broadcast(shape)) for each in inputs]
        nest = loop_nest(body, typed, result.broadcast(shape), reduction)
        arguments = tuple(view.address for view in (*inputs, result))
        self.calls.append(Call(nest, arguments, self._steps(members)))

    def _call_matmul(self, group: MatmulGroup, destination: View | None) -> View:
        dot, last = group.dot, group.members[-1]
        views = {"a": self._factor(dot.operands[0], dot), "b": self._factor(dot.operands[1], dot)}
        if group.bias:
            views["bias"] = self._side_input(group.bias, dot)
        expr, side_inputs = group.epilogue_expr()
        input_names = [f"x{number}" for number in range(len(side_inputs))]
        for name, side in zip(input_names, side_inputs, strict=True):
            views[name] = self._side_input(side, dot)
        c = destination.reshaped(dot.shape) if destination else None
        if destination is None or c is None or c.strides[-1] > 1:
            destination = _temporary(last)
            c = View.of_whole(destination.address.buffer, last.dtype, dot.shape)
        views["c"] = c

        (*batch, m, n, k), matrices = _as_matrices(views)
        addends = (Addend(1.0, matrices["bias"], may_be_c=False),) if group.bias else ()
        epilogue = None
        if group.epilogue:
            epilogue = Epilogue(ScalarFunction.of(expr), tuple(matrices[x] for x in input_names))
        matmul = Matmul(
            tuple(batch),
            m,
            n,
            k,
            a=matrices["a"],
            b=matrices["b"],
            c=matrices["c"],
            accumulator=dot.dtype,
            alpha=group.alpha,
            addends=addends,
            epilogue=epilogue,
        )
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

"""Gives each value a view, and lists the calls that fill them.

A first pass goes from the outputs backwards and finds homes: a value that ends up in a result or
in a concatenation is computed right there. The second goes forwards, and copies only what could
not be.
"""

from collections.abc import Iterator, Mapping
from math import prod

from orchestrator.ir.expr import argument
from orchestrator.program import primitives
from orchestrator.program.buffers import Parameter, Temporary, View
from orchestrator.program.passes.calls import Call, gemm_call, nest_call, suits_gemm
from orchestrator.program.passes.fusion import FusedLoop, FusedProduct, Group
from orchestrator.program.passes.lowering import Lowered
from orchestrator.program.primitives import Range, Value
from orchestrator.program.weights import Blob


def place(lowered: Lowered, groups: Mapping[Value, Group]) -> list[Call]:
    ports = [*lowered.inputs, *lowered.outputs]
    views = [(v, View.tight(Parameter(position), v.shape)) for position, v in enumerate(ports)]
    arguments, results = views[: len(lowered.inputs)], views[len(lowered.inputs) :]
    homes = _find_homes(lowered.values, dict(results))
    placer = _Placer(dict(arguments), homes, lowered.steps)
    for value in lowered.values:
        group = groups.get(value)
        if group is None or value is group.members[-1]:
            placer.add(value, group)
    for value, result in results:
        placer.copy(value, placer.views[value], result)
    return placer.calls


def _find_homes(values: list[Value], results: Mapping[Value, View]) -> dict[Value, View]:
    homes = {value: view for value, view in results.items() if value.operands}
    for value in reversed(values):
        if value not in homes and _needs_memory(value):
            homes[value] = _temporary(value)
        if value in homes:
            for operand, view in _operand_homes(value, homes[value]):
                if view and operand.operands:
                    homes.setdefault(operand, view)
    return homes


def _needs_memory(value: Value) -> bool:
    """Although it computes nothing."""
    if isinstance(value, primitives.Reshape):
        (operand,) = value.operands
        if isinstance(operand, primitives.Transpose):
            return (
                not _temporary(operand.operands[0]).transposed(operand.axes).reshaped(value.shape)
            )
    return isinstance(value, primitives.Concat)


def _operand_homes(value: Value, home: View) -> Iterator[tuple[Value, View | None]]:
    match value:
        case primitives.Reshape(operands=(operand,)):
            yield operand, home.reshaped(operand.shape)
        # With the last axis elsewhere, the operand's vectors would be stored lane by lane.
        case primitives.Transpose(operands=(operand,), axes=axes) if axes[-1] == max(axes):
            yield operand, home.transposed([axes.index(axis) for axis in sorted(axes)])
        case primitives.Concat():
            yield from _parts(value, home)


def _parts(value: primitives.Concat, whole: View) -> Iterator[tuple[Value, View]]:
    start = 0
    for operand in value.operands:
        ranges = [Range(start * (a == value.axis), 1, n) for a, n in enumerate(operand.shape)]
        yield operand, whole.sliced(ranges)
        start += operand.shape[value.axis]


def _temporary(value: Value) -> View:
    return View.tight(Temporary(prod(value.shape) * value.dtype.size), value.shape)


class _Placer:
    def __init__(
        self, views: dict[Value, View], homes: Mapping[Value, View], steps: Mapping[Value, int]
    ) -> None:
        self.views = views
        self.calls: list[Call] = []
        self._homes = homes
        self._steps = steps

    def add(self, value: Value, group: Group | None) -> None:
        home = self._homes.get(value)
        if isinstance(group, FusedProduct):
            view = self._multiply(group, home)
        elif isinstance(group, FusedLoop):
            view = self._loop(group, home or _temporary(value))
        else:
            view = self._view_of(value)
        self.views[value] = self.copy(value, view, home or view)

    def copy(self, cause: Value, source: View, target: View) -> View:
        if source != target:
            views, step = [source, target], self._steps.get(cause)
            self.calls.append(nest_call(cause.dtype, argument(0), None, views, target.shape, step))
        return target

    def _view_of(self, value: Value) -> View:
        match value:
            case primitives.Constant():
                return View.tight(Blob.of(value.array), value.shape)
            case primitives.Transpose(operands=(operand,)):
                return self.views[operand].transposed(value.axes)
            case primitives.Slice(operands=(operand,)):
                return self.views[operand].sliced(value.ranges)
            case primitives.Reshape(operands=(operand,)):
                view = self.views[operand].reshaped(value.shape)
                return view or View.tight(self._tight(value, operand).buffer, value.shape)
            case primitives.Concat():
                for operand, part in _parts(value, self._homes[value]):
                    self.copy(value, self.views[operand], part)
                return self._homes[value]
        return self.views[value]

    def _tight(self, cause: Value, value: Value) -> View:
        return self.copy(cause, self.views[value], _temporary(value))

    def _loop(self, loop: FusedLoop, result: View) -> View:
        (formula, inputs), last = loop.composed(), loop.members[-1]
        fn = last.fn if isinstance(last, primitives.Reduction) else None
        views = [*(self.views[each] for each in inputs), result]
        self.calls.append(nest_call(last.dtype, formula, fn, views, loop.shape, self._steps[last]))
        return result

    def _multiply(self, product: FusedProduct, home: View | None) -> View:
        matmul, last = product.members[0], product.members[-1]
        a, b = (
            self.views[each] if suits_gemm(self.views[each]) else self._tight(matmul, each)
            for each in matmul.operands
        )
        bias = None
        if product.bias:
            bias = self.views[product.bias].reshaped(matmul.shape[-1:])
            if bias is None or bias.strides not in ((0,), (1,)):
                bias = self._tight(matmul, product.bias)
        c = home and home.reshaped(matmul.shape)
        if home is None or c is None or c.strides[-1] > 1:
            home = _temporary(last)
            c = View.tight(home.buffer, matmul.shape)
        self.calls.append(gemm_call(product, a, b, bias, c, self._steps[matmul]))
        return home

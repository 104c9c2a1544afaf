"""A program as text, at each stage from its graph to its schedule."""

from collections.abc import Callable, Iterable, Mapping
from itertools import zip_longest

from orchestrator.ir.printer import format_assignment, format_number, indented
from orchestrator.names import PACK_SUFFIX
from orchestrator.program import primitives
from orchestrator.program.buffers import Address, Argument, Temporary, Weights
from orchestrator.program.graph import Graph, Step, Tensor, float_type
from orchestrator.program.passes.epilogue_fusion import MatmulGroup
from orchestrator.program.passes.fusion import Fused
from orchestrator.program.passes.pipeline import Stage
from orchestrator.program.passes.rewriting import Lowered
from orchestrator.program.primitives import Value
from orchestrator.program.schedule import (
    Body,
    Call,
    FrameCall,
    FrameLoop,
    RingAccess,
    ScanLoop,
    Schedule,
    Transfer,
)


def format_graph(graph: Graph) -> list[str]:
    lines = [f"input {name}: {tensor}" for name, tensor in graph.inputs.items()]
    lines += [f"constant {name}: {graph.tensors[name]}" for name in graph.constants]
    lines += [f"{s.name}: {graph.tensors[s.name]} = {_format_step(s, graph)}" for s in graph.steps]
    lines += [f"output {name}" for name in graph.results]
    lines += [f"state {name}: from {s.initial}, next {s.next}" for name, s in graph.state.items()]
    if graph.signals:
        places = ", ".join(f"axis {graph.time_axes[name]} of {name}" for name in graph.signals)
        lines.append(f"time is {places}; the shapes are those of a short signal")
    return lines


def format_stage(stage: Stage, graph: Graph) -> list[str]:
    if isinstance(stage, Schedule):
        return format_schedule(stage)
    if isinstance(stage, Lowered):
        return _ValuePrinter(stage, graph).values()
    parts = {
        title: _ValuePrinter(part.lowered, graph, part is (stage.frame or stage.call)).groups(part)
        for title, part in stage._asdict().items()
        if part and part.lowered.outputs
    }
    if parts.keys() == {"call"}:
        return parts["call"]
    return [line for title, lines in parts.items() for line in (title, *indented(lines))]


def format_schedule(schedule: Schedule, notes: Mapping[str, str] | None = None) -> list[str]:
    """`notes` has words to put after the calls to a function, by its symbol."""
    arenas = {"scratch": schedule.scratch, "state": schedule.state, "weights": schedule.weights}
    lines = [f"{name}: {each.size} bytes" for name, each in arenas.items() if each.size]
    for suffix, body in schedule.bodies.items():
        own = _format_body(schedule, suffix, body, notes or {})
        lines += [suffix.lstrip("_"), *indented(own)] if suffix else own
    return lines


def _format_body(
    schedule: Schedule, suffix: str, body: Body, notes: Mapping[str, str]
) -> list[str]:
    describe, graph = _address_printer(schedule, suffix == PACK_SUFFIX), schedule.program.graph

    def format_call(call: Call) -> str:
        rings = call.rings if isinstance(call, FrameCall) else [None] * len(call.arguments)
        *inputs, result = map(_with_ring, map(describe, call.arguments), rings)
        symbol = schedule.symbols[call.computation]
        words = [f"{result} = {short_name(symbol)}({', '.join(inputs)})"]
        if symbol in notes:
            words.append(f"[{notes[symbol]}]")
        if schedule.counters is not None and call.steps and not suffix:
            words.append(f"counters[{call.steps[0]}]")
        if call.steps:
            words.append("# " + ", ".join(graph.steps[i].name for i in sorted(call.steps)))
        return "  ".join(words)

    def ends_of(transfer: Transfer) -> tuple[str, str]:
        return describe(transfer.rows), describe(Address(Argument(transfer.position), 0))

    lines = []
    for each in body:
        if isinstance(each, Call):
            lines.append(format_call(each))
        elif isinstance(each, ScanLoop):
            lines += [f"for t < {each.count}", *indented(map(format_call, each.body))]
        elif isinstance(each, FrameLoop):
            lines.append(f"for each pass over {each.frames or 'the'} frames")
            lines += indented(f"{rows} = {port}" for rows, port in map(ends_of, each.inputs))
            lines += indented(map(format_call, each.body))
            lines += indented(f"{port} = {rows}" for rows, port in map(ends_of, each.outputs))
        else:
            lines.append(f"loop of {len(each.iterations)} iterations, all shown here")
            lines += indented(map(format_call, each.calls()))
    return lines


def _with_ring(address: str, access: RingAccess | None) -> str:
    if not access:
        return address
    taps = f" - {access.delay}" if access.delay else ""
    taps += f" + {access.dilation}*tap" if access.dilation else ""
    return f"{address}[(t{taps}) % {access.ring.length}]"


def short_name(symbol: str) -> str:
    """Of a program's internal function, such as `gemm0`."""
    return symbol.rpartition(".")[2]


def _format_step(step: Step, graph: Graph) -> str:
    tensors = graph.arg_tensors(step)
    args = [
        arg if isinstance(arg, str) else format_number(arg, tensor.dtype)
        for arg, tensor in zip(step.args, tensors, strict=True)
    ]
    attributes = step.op.model_dump(mode="json", exclude_none=True)
    args += [
        f"{key}={format_number(value, float_type(tensors)) if isinstance(value, float) else value}"
        for key, value in attributes.items()
    ]
    return f"{step.op.name}({', '.join(args)})"


def _address_printer(schedule: Schedule, is_pack: bool) -> Callable[[Address], str]:
    program, temporaries = schedule.program, dict[Temporary, str]()
    ports = ["flat"] if is_pack else [each.name for each in (*program.arguments, *program.results)]
    memory, arena = ("weights", schedule.weights) if is_pack else ("scratch", schedule.scratch)

    def describe(address: Address) -> str:
        return f"{start(address)}{address.stride:+}*t" if address.stride else start(address)

    def start(address: Address) -> str:
        buffer, offset, _ = address
        if isinstance(buffer, Argument):
            name = ports[buffer.position]
        elif not isinstance(buffer, Temporary):
            name = buffer.name if isinstance(buffer, Weights) else str(buffer)
        elif buffer in arena.offsets:
            return f"{memory}+{arena.offsets[buffer] + offset}"
        else:
            name = temporaries.setdefault(buffer, f"%temp{len(temporaries)}")
        return f"{name}+{offset}" if offset else name

    return describe


class _ValuePrinter:
    """A value is called `%` and its position."""

    def __init__(self, lowered: Lowered, graph: Graph, has_outputs: bool = True) -> None:
        self._lowered, self._graph = lowered, graph
        self._names = (*graph.results, *graph.state) if has_outputs else ()

    def values(self) -> list[str]:
        return [*self._definitions(self._lowered.values), *self._outputs()]

    def groups(self, fused: Fused) -> list[str]:
        lines = []
        for value in self._lowered.values:
            group = fused.group_of.get(value)
            if group is None:
                lines += self._definition(value)
            elif value is group.members[-1]:
                lines.append("matmul" if isinstance(group, MatmulGroup) else "loop nest")
                lines += indented(self._definitions(group.members))
        return [*lines, *self._outputs()]

    def _name(self, value: Value) -> str:
        return f"%{self._lowered.positions[value]}"

    def _outputs(self) -> list[str]:
        """Those beyond the graph's own are initial values, or what another part reads."""
        pairs = zip_longest(self._names, self._lowered.outputs, fillvalue=None)
        return [f"output {name or '-'} = {self._name(value)}" for name, value in pairs if value]

    def _definitions(self, values: Iterable[Value]) -> list[str]:
        return [line for value in values for line in self._definition(value)]

    def _definition(self, value: Value) -> list[str]:
        left = f"{self._name(value)}: {Tensor(value.dtype, value.shape)} ="
        operands = [self._name(each) for each in value.operands]
        if isinstance(value, primitives.Map):
            lines = format_assignment(left, value.expr, operands)
        else:
            lines = [f"{left} {_format_primitive(value, ', '.join(operands))}"]
        if value.operands and value in self._lowered.step_of:
            lines[-1] += f"  # {self._graph.steps[self._lowered.step_of[value]].name}"
        return lines


def _format_primitive(value: Value, operands: str) -> str:
    match value:
        case primitives.Input():
            return f"input {value.name}"
        case primitives.Constant():
            return f"constant {value.name}"
        case primitives.Reduction():
            return f"{value.fn}({operands}, axes={list(value.axes)})"
        case primitives.Factor():
            return f"{value.method}({operands})"
        case primitives.Dot(is_symmetric=True):
            return f"dot({operands}, symmetric)"
        case primitives.Substitute():
            words = [operands, *["transposed"] * value.is_transposed]
            words += ["upper" if value.is_upper else "lower", f"{value.diagonal} diagonal"]
            return f"substitute({', '.join(words)})"
        case primitives.Transpose():
            return f"transpose({operands}, axes={list(value.axes)})"
        case primitives.Concat() | primitives.Gather() | primitives.History():
            return f"{type(value).__name__.lower()}({operands}, axis={value.axis})"
        case primitives.Pad():
            return f"pad({operands}, widths={list(map(list, value.widths))})"
        case primitives.Slice():
            starts, steps = ([each.start for each in value.ranges], [r.step for r in value.ranges])
            return f"slice({operands}, starts={starts}, steps={steps})"
    return f"{type(value).__name__.lower()}({operands})"

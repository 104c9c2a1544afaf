"""A program as text, at each stage from its graph to its schedule."""

from collections.abc import Callable, Iterable, Mapping

from orchestrator.ir.printer import format_assignment, format_number, indented
from orchestrator.program import primitives
from orchestrator.program.buffers import Address, Argument, Temporary
from orchestrator.program.graph import Graph, Step, Tensor, float_type
from orchestrator.program.passes.epilogue_fusion import MatmulGroup
from orchestrator.program.passes.fusion import Fused
from orchestrator.program.passes.pipeline import Stage
from orchestrator.program.passes.rewriting import Lowered
from orchestrator.program.primitives import Value
from orchestrator.program.schedule import Call, ScanLoop, Schedule


def format_graph(graph: Graph) -> list[str]:
    lines = [f"input {name}: {tensor}" for name, tensor in graph.inputs.items()]
    lines += [f"constant {name}: {graph.tensors[name]}" for name in graph.constants]
    lines += [f"{s.name}: {graph.tensors[s.name]} = {_format_step(s, graph)}" for s in graph.steps]
    return [*lines, *(f"output {name}" for name in graph.outputs)]


def format_stage(stage: Stage, graph: Graph) -> list[str]:
    if isinstance(stage, Schedule):
        return format_schedule(stage)
    if isinstance(stage, Fused):
        return _ValuePrinter(stage.lowered, graph).groups(stage)
    return _ValuePrinter(stage, graph).values()


def format_schedule(schedule: Schedule, notes: Mapping[str, str] | None = None) -> list[str]:
    """`notes` has words to put after the calls to a function, by its symbol."""
    describe, graph = _address_printer(schedule), schedule.program.graph

    def format_call(call: Call) -> str:
        *inputs, result = map(describe, call.arguments)
        symbol = schedule.symbols[call.computation]
        words = [f"{result} = {short_name(symbol)}({', '.join(inputs)})"]
        if notes and symbol in notes:
            words.append(f"[{notes[symbol]}]")
        if schedule.counters is not None and call.steps:
            words.append(f"counters[{call.steps[0]}]")
        if call.steps:
            words.append("# " + ", ".join(graph.steps[i].name for i in sorted(call.steps)))
        return "  ".join(words)

    lines = []
    if schedule.scratch.size:
        lines.append(f"scratch: {schedule.scratch.size} bytes")
    for each in schedule.body:
        if isinstance(each, Call):
            lines.append(format_call(each))
        elif isinstance(each, ScanLoop):
            lines += [f"for t < {each.count}", *indented(map(format_call, each.body))]
        else:
            lines.append(f"loop of {len(each.iterations)} iterations, all shown here")
            lines += indented(map(format_call, each.calls()))
    return lines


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


def _address_printer(schedule: Schedule) -> Callable[[Address], str]:
    program, temporaries = schedule.program, dict[Temporary, str]()
    ports = [port.name for port in (*program.arguments, *program.results)]

    def describe(address: Address) -> str:
        return f"{start(address)}{address.stride:+}*t" if address.stride else start(address)

    def start(address: Address) -> str:
        buffer, offset, _ = address
        if isinstance(buffer, Argument):
            name = ports[buffer.position]
        elif not isinstance(buffer, Temporary):
            name = buffer.name
        elif buffer in schedule.scratch.offsets:
            return f"scratch+{schedule.scratch.offsets[buffer] + offset}"
        else:
            name = temporaries.setdefault(buffer, f"%temp{len(temporaries)}")
        return f"{name}+{offset}" if offset else name

    return describe


class _ValuePrinter:
    """A value is called `%` and its position."""

    def __init__(self, lowered: Lowered, graph: Graph) -> None:
        self._lowered, self._graph = lowered, graph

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
        pairs = zip(self._graph.outputs, self._lowered.outputs, strict=True)
        return [f"output {name} = {self._name(value)}" for name, value in pairs]

    def _definitions(self, values: Iterable[Value]) -> list[str]:
        return [line for value in values for line in self._definition(value)]

    def _definition(self, value: Value) -> list[str]:
        left = f"{self._name(value)}: {Tensor(value.dtype, value.shape)} ="
        operands = [self._name(each) for each in value.operands]
        if isinstance(value, primitives.Map):
            lines = format_assignment(left, value.expr, operands)
        else:
            lines = [f"{left} {_format_primitive(value, ', '.join(operands))}"]
        if value.operands:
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
        case primitives.Transpose():
            return f"transpose({operands}, axes={list(value.axes)})"
        case primitives.Concat() | primitives.Gather():
            return f"{type(value).__name__.lower()}({operands}, axis={value.axis})"
        case primitives.Pad():
            return f"pad({operands}, widths={list(map(list, value.widths))})"
        case primitives.Slice():
            starts, steps = ([each.start for each in value.ranges], [r.step for r in value.ranges])
            return f"slice({operands}, starts={starts}, steps={steps})"
    return f"{type(value).__name__.lower()}({operands})"

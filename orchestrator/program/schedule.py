"""A program as a list of calls. It is the same for every target."""

from collections.abc import Mapping
from dataclasses import dataclass

from orchestrator.ir.loop_nest import Nest
from orchestrator.kernels.gemm import Gemm
from orchestrator.options import Options
from orchestrator.planner.matmul import stack_limit
from orchestrator.program.graph import Graph
from orchestrator.program.model import Program
from orchestrator.program.passes.bufferization import place
from orchestrator.program.passes.calls import Call
from orchestrator.program.passes.fusion import Group, fuse
from orchestrator.program.passes.lowering import Lowered, lower_graph
from orchestrator.program.passes.memory_planning import Scratch, lay_out
from orchestrator.program.primitives import Value
from orchestrator.program.profile import Counter
from orchestrator.target.model import VectorFacts

_OWN_FRAME_BYTES = 256
"""What the program's function keeps on the stack while a kernel runs."""


@dataclass(frozen=True)
class Internal:
    """A function that only its program calls. It is planned like any kernel."""

    symbol: str
    spec: Gemm | Nest
    options: Options


@dataclass(frozen=True)
class Schedule:
    program: Program
    calls: list[Call]
    symbols: dict[Gemm | Nest, str]
    """Of the internal functions. No name in a recipe has a dot."""
    scratch: Scratch
    counters: tuple[Counter, ...] | None

    def kernels(self, facts: VectorFacts) -> list[Internal]:
        left = max(0, stack_limit(self.program.options, facts) - _OWN_FRAME_BYTES)
        options = self.program.options.model_copy(update={"max_stack_bytes": left})
        return [Internal(symbol, work, options) for work, symbol in self.symbols.items()]


def schedule(program: Program) -> Schedule:
    lowered = lower_graph(program.graph)
    groups = fuse(lowered.values, lowered.outputs)
    calls = place(lowered, groups)
    symbols = {
        work: f"{program.symbol}.{'gemm' if isinstance(work, Gemm) else work.fn or 'map'}{number}"
        for number, work in enumerate(dict.fromkeys(call.work for call in calls))
    }
    counters = None
    if program.gen_hlo_profile_printer_data:
        counters = _counters(program.graph, lowered, groups, calls)
    return Schedule(program, calls, symbols, lay_out(calls), counters)


def _counters(
    graph: Graph, lowered: Lowered, groups: Mapping[Value, Group], calls: list[Call]
) -> tuple[Counter, ...]:
    steps = lowered.steps
    counted_in = {steps[v]: steps[groups[v].lead] for v in lowered.values if v in groups}
    flops = [0] * len(graph.steps)
    computed = set(counted_in)
    counted_in |= {call.step: call.step for call in calls if call.step is not None}
    for index in computed:
        step = graph.steps[index]
        shapes = [graph.tensor_of(arg).shape for arg in step.args]
        flops[counted_in[index]] += step.op.flops(shapes)
    return tuple(
        Counter(step.name, flops[index], counted_in.get(index))
        for index, step in enumerate(graph.steps)
    )

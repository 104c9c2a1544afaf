"""A program's passes, in order."""

from collections.abc import Callable

from orchestrator.program.model import Program
from orchestrator.program.passes.bufferization import bufferize
from orchestrator.program.passes.counters import assign_counters
from orchestrator.program.passes.fusion import Fused, fuse
from orchestrator.program.passes.layouts import choose_layouts
from orchestrator.program.passes.lowering import lower_graph
from orchestrator.program.passes.memory_planning import plan_memory
from orchestrator.program.passes.rerolling import reroll
from orchestrator.program.passes.rewriting import Lowered
from orchestrator.program.passes.scale_folding import fold_scales
from orchestrator.program.schedule import Schedule

Stage = Lowered | Fused | Schedule


def schedule_program(
    program: Program, after_pass: Callable[[str, Stage], None] = lambda name, stage: None
) -> Schedule:
    """`after_pass` is given each pass's name and result, for `orch explain --passes` to print."""
    # Ops become primitives. Constants are folded, and dead steps are dropped.
    lowered = lower_graph(program.graph)
    after_pass("lowering", lowered)

    # Tensors stay channels last between convolutions.
    lowered = choose_layouts(lowered)
    after_pass("layouts", lowered)

    # Batch normalisations become part of the convolutions' weights.
    lowered = fold_scales(lowered)
    after_pass("scale folding", lowered)

    # Primitives are grouped into matmuls with their epilogues, and into loop nests.
    fused = fuse(lowered)
    after_pass("fusion", fused)

    # Each value gets a view of a buffer, and each group becomes a call.
    schedule = bufferize(program, fused)
    after_pass("bufferization", schedule)

    # In a profiled program, each call gets the counter that its time is added to.
    if program.gen_hlo_profile_printer_data:
        schedule = assign_counters(schedule, fused)
        after_pass("counters", schedule)

    # Temporaries that are never live together share scratch memory.
    schedule = plan_memory(schedule)
    after_pass("memory planning", schedule)

    # Layers that repeat become a loop.
    schedule = reroll(schedule)
    after_pass("rerolling", schedule)
    return schedule

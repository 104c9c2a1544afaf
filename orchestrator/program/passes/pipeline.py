"""A program's passes, in order."""

from collections.abc import Callable

from orchestrator.program.model import Program
from orchestrator.program.passes.constant_sharing import share_constants
from orchestrator.program.passes.contraction import contract
from orchestrator.program.passes.counters import assign_counters
from orchestrator.program.passes.entry_points import FusedParts, make_calls
from orchestrator.program.passes.factor_sharing import share_factors
from orchestrator.program.passes.layouts import choose_layouts
from orchestrator.program.passes.lowering import lower_graph
from orchestrator.program.passes.memory_planning import plan_memory
from orchestrator.program.passes.partitioning import partition
from orchestrator.program.passes.rerolling import reroll
from orchestrator.program.passes.rewriting import Lowered
from orchestrator.program.passes.scale_folding import fold_scales
from orchestrator.program.passes.sparsity import limit_sparsity
from orchestrator.program.schedule import Schedule

Stage = Lowered | FusedParts | Schedule


def schedule_program(
    program: Program, after_pass: Callable[[str, Stage], None] = lambda name, stage: None
) -> Schedule:
    """`after_pass` is given each pass's name and result, for `orch explain --passes` to print."""
    # Ops become primitives. Constants are folded, and dead steps are dropped.
    lowered = lower_graph(program.graph)
    after_pass("lowering", lowered)

    # Solves take Cholesky's factor of their matrix, if the program has it.
    lowered = share_factors(lowered)
    after_pass("factor sharing", lowered)

    # In a stream, a product of elements and the sum that takes it become one multiply-add.
    if program.graph.time_axes:
        lowered = contract(lowered)
        after_pass("contraction", lowered)

    # Tensors stay channels last between convolutions.
    lowered = choose_layouts(lowered)
    after_pass("layouts", lowered)

    # Batch normalisations become part of the convolutions' weights.
    lowered = fold_scales(lowered)
    after_pass("scale folding", lowered)

    # The values are split among `pack`, the call, its frames and `reset`. In each part,
    # primitives are grouped into matmuls with their epilogues, and into loop nests.
    fused = FusedParts.of(partition(lowered, program.graph))
    after_pass("fusion", fused)

    # Each value gets a view of a buffer, and each group becomes a call.
    schedule = make_calls(program, fused, lowered)
    after_pass("bufferization", schedule)

    # A constant that several calls read, as it is or transposed, is stored once.
    schedule = share_constants(schedule)
    after_pass("constant sharing", schedule)

    # Products stay dense where skipping a constant's zeros would cost bits or bytes.
    schedule = limit_sparsity(schedule)
    after_pass("sparsity", schedule)

    # In a profiled program, each call gets the counter that its time is added to.
    if program.gen_hlo_profile_printer_data:
        schedule = assign_counters(schedule, filter(None, (fused.call, fused.frame)))
        after_pass("counters", schedule)

    # Temporaries that are never live together share scratch memory.
    schedule = plan_memory(schedule)
    after_pass("memory planning", schedule)

    # Layers that repeat become a loop.
    schedule = reroll(schedule)
    after_pass("rerolling", schedule)
    return schedule

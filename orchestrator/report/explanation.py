"""The output of `orch explain`."""

from collections.abc import Iterable

from orchestrator.binary.inspect import FunctionFacts
from orchestrator.ir.matmul import Matmul
from orchestrator.ir.printer import format_computation, indented
from orchestrator.ir.sizes import TYPICAL_COUNT
from orchestrator.pipeline.explanation import ExplainedKernel, ExplainedProgram, ExplainedRoutine
from orchestrator.pipeline.pins import explained_lines
from orchestrator.planner import ProductPlan
from orchestrator.planner.constraints import stack_limit
from orchestrator.planner.plan import MatmulPlan
from orchestrator.planner.sparse import SparsePlan
from orchestrator.program.passes.pipeline import Stage, schedule_program
from orchestrator.program.printer import format_graph, format_schedule, format_stage, short_name
from orchestrator.report.console import counted, literal, stdout
from orchestrator.target.model import Target


def print_kernel(explained: ExplainedKernel, runners_up: int) -> None:
    kernel, routine = explained.kernel, explained.routine
    title = f"kernel {kernel.name} in {explained.build_id}"
    _print_section(title, [kernel.spec.formula(), _assumptions(routine.target)])
    _print_section("computation", _computation(routine))
    limit = stack_limit(kernel.options, routine.target.facts)
    _print_section("plan", [*_plan(routine), *_stack_warning(routine.measured, limit)])
    _print_runners_up("runners-up", routine, runners_up)


def print_program(explained: ExplainedProgram, runners_up: int, passes: bool) -> None:
    program = explained.schedule.program
    title = f"program {program.name} in {explained.build_id}"
    limit = stack_limit(program.options, explained.target.facts)
    lines = [_assumptions(explained.target), _metrics(explained.measured)]
    _print_section(title, [*lines, *_stack_warning(explained.measured, limit)])
    _print_section("graph", format_graph(program.graph))

    def print_stage(name: str, stage: Stage) -> None:
        _print_section(f"after {name}", format_stage(stage, program.graph))

    if passes:
        schedule_program(program, after_pass=print_stage)
    notes = {each.routine.symbol: _summary(each) for each in explained.routines}
    _print_section("schedule", format_schedule(explained.schedule, notes))
    for routine in explained.routines:
        name = short_name(routine.routine.symbol)
        _print_section(name, [*_computation(routine), *_plan(routine)])
        _print_runners_up(f"runners-up for {name}", routine, runners_up)


def _assumptions(target: Target) -> str:
    core, caches = target.facts.core, target.facts.caches
    sizes = {"L1": caches.l1_bytes, "L2": caches.l2_bytes}
    listed = " and ".join(f"{size / 1024:g} KiB of {name}" for name, size in sizes.items() if size)
    return f"planned for an {core.name} core with {listed or 'no'} cache"


def _computation(explained: ExplainedRoutine) -> list[str]:
    computation = explained.routine.computation
    if isinstance(computation, Matmul) and computation.is_transposed:
        computation = computation.transposed()  # As the user wrote it.
    return format_computation(computation)


def _plan(explained: ExplainedRoutine) -> list[str]:
    plan = explained.plan
    lines = explained_lines(plan, explained.routine)
    if isinstance(plan, MatmulPlan):
        count = f" at a count of {TYPICAL_COUNT}" if plan.matmul.takes_count else ""
        lines.append(f"estimated cost: {_cycles(plan)}{count}")
    elif isinstance(plan, ProductPlan) and plan.cycles:
        lines.append(f"estimated cost: {_cycles(plan)}")
    else:
        lines.append("estimated cost: none, since it is planned by rule")
    lines.append(_metrics(explained.measured))
    if explained.is_tuned:
        lines.append("tuned: the recipe's tuning file pins this plan")
    if explained.was_replanned:
        lines.append("planned again, because the first choice spilled or took too much stack")
    return lines


def _summary(explained: ExplainedRoutine) -> str:
    plan = explained.plan
    return f"{plan.strategy} {plan.tile_shape}" + (", tuned" if explained.is_tuned else "")


def _metrics(measured: FunctionFacts) -> str:
    metrics = [f"{measured.code_size_bytes} bytes of code", f"{measured.stack_bytes} of stack"]
    if measured.spills is not None:
        metrics.append(counted(measured.spills, "spill"))
    if measured.inner_loop_spills:
        metrics.append(f"{measured.inner_loop_spills} of them in an inner loop")
    return f"compiled: {', '.join(metrics)}"


def _stack_warning(measured: FunctionFacts, limit: int) -> list[str]:
    if measured.stack_bytes <= limit:
        return []
    return [f"this is over max_stack_bytes, which is {limit}, so `orch build` will fail"]


def _print_runners_up(title: str, explained: ExplainedRoutine, count: int) -> None:
    """The next cheapest, and then the cheapest of each strategy that is not among those."""
    chosen = explained.plan
    if not count or not isinstance(chosen, MatmulPlan | SparsePlan):
        return
    others = explained.other_plans
    shown = others[:count]
    for plan in others[count:]:
        if plan.strategy not in {each.strategy for each in (chosen, *shown)}:
            shown.append(plan)
    lines = []
    for plan in shown:
        first, *rest = explained_lines(plan, explained.routine)
        lines += [f"{_cycles(plan)} ({plan.cycles / chosen.cycles - 1:+.1%}): {first}", *rest]
    if others:
        title += f", {len(shown)} of {len(others)}"
    _print_section(title, lines or ["none; the shape and the options allow only this plan"])


def _cycles(plan: ProductPlan) -> str:
    return f"{plan.cycles:,.1f} cycles" if plan.cycles < 100 else f"{plan.cycles:,.0f} cycles"


def _print_section(title: str, lines: Iterable[str]) -> None:
    stdout.print(literal(title, "bold"))
    # A model's names are any text, and a line break in one must not look like another step.
    text = "\n".join(line.replace("\n", r"\n") for line in indented(lines))
    stdout.print(literal(text), end="\n\n")

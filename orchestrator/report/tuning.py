"""The closing tables of `orch tune`."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from rich.text import Text

from orchestrator.report.console import counted, literal, stdout
from orchestrator.report.grid import Cell, Grid, number_columns, text_columns
from orchestrator.tuning.comparison import Role
from orchestrator.tuning.run import Outcome, Result

_COLUMNS = [
    *text_columns("function", "default"),
    *number_columns("ns"),
    *text_columns("tuned"),
    *number_columns("ns", "gain", "noise", "tried"),
    *text_columns("result"),
]


def print_outcomes(outcomes: Sequence[Outcome], cpu: str) -> None:
    by_build = defaultdict(list)
    for each in outcomes:
        by_build[each.job.build_id].append(_row(each))
    for build_id, rows in by_build.items():
        Grid(build_id, _COLUMNS, rows).print()
    if any(each.job.count for each in outcomes):
        stdout.print("(N) is the run-time size that was timed; --count sets it.")
    if any(each.found and each.found.was_cut_short for each in outcomes):
        stdout.print("+ marks where a larger --budget would try more plans.")
    results = Counter(each.result for each in outcomes)
    if results[Result.NOT_REACHED] or results[Result.OUT_OF_TIME]:
        stdout.print("To tune the rest, raise --budget or choose them with --function.")
    totals = ", ".join(f"{results[each]} {each}" for each in Result if results[each])
    stdout.print(literal(f"{counted(len(outcomes), 'product')} on {cpu}: {totals}"))


def describe_outcome(outcome: Outcome) -> str:
    """For a line of progress."""
    return f"{outcome.job.build_id}: {outcome.job.function}: {outcome.result}"


def _row(outcome: Outcome) -> list[Cell]:
    job, found = outcome.job, outcome.found
    name = f"{job.function} ({job.count})" if job.count else job.function
    result = Text(outcome.result, "bold" if outcome.result is Result.TUNED else "")
    if found is None:
        return [name, *["-"] * (len(_COLUMNS) - 2), result]
    comparison = found.comparison

    def plan_and_time(role: Role) -> list[Cell]:
        plan, time = found.plans[role], comparison.time(role)
        return [f"{plan.strategy} {plan.tile_shape}", f"{time:.{1 if time < 1000 else 0}f}"]

    tuned: list[Cell] = ["-", "-", "-"]
    if comparison.winner is not Role.DEFAULT:
        gain = 1 - comparison.time(comparison.winner) / comparison.time(Role.DEFAULT)
        tuned = [*plan_and_time(comparison.winner), f"{gain:.0%}"]
    tried = f"{found.tried}{'+' if found.was_cut_short else ''}"
    return [name, *plan_and_time(Role.DEFAULT), *tuned, f"{comparison.noise:.1%}", tried, result]

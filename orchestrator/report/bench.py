"""The tables of `orch bench`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from rich.text import Text

from orchestrator.bench.results import BuildTiming, KernelTiming, LeftOut, ProgramTiming, Timings
from orchestrator.report.console import literal, stderr, stdout
from orchestrator.report.grid import Cell, Grid, number_columns, text_columns

_Timing = KernelTiming | ProgramTiming


def print_timings(timings: Timings) -> None:
    tables: dict[str, dict[str, BuildTiming]] = defaultdict(dict)
    for build in timings.builds:
        title, _, option_set = build.id.rpartition("/")
        tables[title][option_set] = build
    for title, option_sets in tables.items():
        first = next(iter(option_sets.values()))
        if first.kernels:
            _print_table(title, {name: build.kernels for name, build in option_sets.items()})
        if first.programs:
            _print_programs(title, {name: build.programs for name, build in option_sets.items()})
    if any(timing.count for build in timings.builds for timing in build.kernels):
        stdout.print("(N) is the run-time size that was timed; --count sets it.", end="\n\n")
    _print_left_out(timings.left_out)


def _print_table(title: str, option_sets: Mapping[str, Sequence[KernelTiming]]) -> None:
    """Prints a row for each kernel and option set. A kernel's fastest time is bold."""
    rows: list[list[Cell]] = []
    for alternatives in zip(*option_sets.values(), strict=True):
        for option_set, timing in zip(option_sets, alternatives, strict=True):
            rows.append(
                [
                    f"{timing.name} ({timing.count})" if timing.count else timing.name,
                    *(option_set, timing.strategy, timing.tile),
                    *_speed(timing, alternatives),
                    f"{timing.speedup:.2f}x",
                ]
            )
    kernels = sorted(next(iter(option_sets.values())), key=lambda timing: timing.peak_gflops)
    peaks = {timing.spec["dtype"]: timing.peak_gflops for timing in kernels}
    peak = ", ".join(f"{dtype} {gflops:.0f}" for dtype, gflops in sorted(peaks.items()))
    columns = [
        *text_columns("kernel", "options", "strategy", "tile"),
        *number_columns("ns", "GFLOP/s", "of peak", "vs C"),
    ]
    Grid(
        Text.assemble(literal(title, "bold"), f"  peak GFLOP/s, at most: {peak}"), columns, rows
    ).print()


def _print_programs(title: str, option_sets: Mapping[str, Sequence[ProgramTiming]]) -> None:
    rows: list[list[Cell]] = [
        [timing.name, option_set, *_speed(timing, alternatives)]
        for alternatives in zip(*option_sets.values(), strict=True)
        for option_set, timing in zip(option_sets, alternatives, strict=True)
    ]
    columns = [*text_columns("program", "options"), *number_columns("ns", "GFLOP/s", "of peak")]
    Grid(literal(title, "bold"), columns, rows).print()


def _speed(timing: _Timing, alternatives: Sequence[_Timing]) -> list[Cell]:
    time = timing.ns_per_call
    is_fastest = len(alternatives) > 1 and time == min(each.ns_per_call for each in alternatives)
    decimals = 1 if time < 1000 else 0
    shown = Text(f"{time:.{decimals}f}", "bold" if is_fastest else "")
    return [shown, f"{timing.gflops:.1f}", f"{timing.share_of_peak:.0%}"]


def _print_left_out(left_out: Sequence[LeftOut]) -> None:
    lines = [f"{each.id.split('/')[1]} is not timed: {each.reason}" for each in left_out]
    for line in dict.fromkeys(lines):
        stderr.print(literal(line, console=stderr))

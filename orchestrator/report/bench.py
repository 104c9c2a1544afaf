"""The tables of `orch bench`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from rich.text import Text

from orchestrator.bench.results import KernelTiming, LeftOut, Timings
from orchestrator.report.console import literal, stderr, stdout
from orchestrator.report.grid import Cell, Grid, figures, words


def print_timings(timings: Timings) -> None:
    tables: dict[str, dict[str, list[KernelTiming]]] = defaultdict(dict)
    for build in timings.builds:
        title, _, option_set = build.id.rpartition("/")
        tables[title][option_set] = build.kernels
    for title, option_sets in tables.items():
        _print_table(title, option_sets)
    _print_left_out(timings.left_out)


def _print_table(title: str, option_sets: Mapping[str, Sequence[KernelTiming]]) -> None:
    """A kernel's option sets lie one above the other, and the fastest is bold."""
    rows: list[list[Cell]] = []
    for rivals in zip(*option_sets.values(), strict=True):
        fastest = min(timing.ns_per_call for timing in rivals) if len(rivals) > 1 else None
        for option_set, timing in zip(option_sets, rivals, strict=True):
            time = timing.ns_per_call
            rows.append(
                [
                    f"{timing.name} ({timing.count})" if timing.count else timing.name,
                    *(option_set, timing.strategy, timing.tile),
                    Text(f"{time:.{1 if time < 1000 else 0}f}", "bold" if time == fastest else ""),
                    *(f"{timing.gflops:.1f}", f"{timing.share_of_peak:.0%}"),
                    f"{timing.speedup:.2f}x",
                ]
            )
    kernels = sorted(next(iter(option_sets.values())), key=lambda timing: timing.peak_gflops)
    peaks = {timing.spec["dtype"]: timing.peak_gflops for timing in kernels}
    peak = ", ".join(f"{dtype} {gflops:.0f}" for dtype, gflops in sorted(peaks.items()))
    columns = [
        *words("kernel", "options", "strategy", "tile"),
        *figures("ns", "GFLOP/s", "of peak", "vs C"),
    ]
    Grid(
        Text.assemble(literal(title, "bold"), f"  peak GFLOP/s, at most: {peak}"), columns, rows
    ).print()
    if any(timing.count for timing in kernels):
        stdout.print("(N) is the run-time size that was timed; --count sets it.", end="\n\n")


def _print_left_out(left_out: Sequence[LeftOut]) -> None:
    for line in dict.fromkeys(f"{e.id.split('/')[1]} is not timed: {e.reason}" for e in left_out):
        stderr.print(literal(line, console=stderr))

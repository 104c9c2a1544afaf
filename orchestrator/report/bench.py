"""The tables of `orch bench`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from rich.text import Text

from orchestrator.bench.results import (
    BuildCount,
    BuildTiming,
    FunctionCount,
    KernelCount,
    KernelTiming,
    LeftOut,
    ProgramCount,
    ProgramTiming,
    Results,
)
from orchestrator.report.cells import marked_tile, tuned_count
from orchestrator.report.console import literal, stderr, stdout
from orchestrator.report.grid import Cell, Column, Grid, number_columns, text_columns

_Timing = KernelTiming | ProgramTiming
_Build = TypeVar("_Build", BuildTiming, BuildCount)


def print_results(results: Results) -> None:
    for title, option_sets in _by_target(results.builds).items():
        first = next(iter(option_sets.values()))
        if first.kernels:
            _print_table(title, {name: build.kernels for name, build in option_sets.items()})
        if first.programs:
            _print_programs(title, {name: build.programs for name, build in option_sets.items()})
    for title, counted in _by_target(results.counts).items():
        _print_counts(title, counted)
    if legend := list(_legend(results)):
        stdout.print(literal("\n".join(legend)), end="\n\n")
    for line in left_out_lines(results.left_out):
        stderr.print(literal(line, console=stderr))


def left_out_lines(left_out: Sequence[LeftOut]) -> list[str]:
    """A line for each recipe and target, since their option sets mostly share the reason."""
    lines = (f"{each.id.rpartition('/')[0]} is left out: {each.reason}" for each in left_out)
    return list(dict.fromkeys(lines))


def _by_target(builds: Sequence[_Build]) -> dict[str, dict[str, _Build]]:
    """The builds by recipe and target, and then by option set."""
    tables: dict[str, dict[str, _Build]] = defaultdict(dict)
    for build in builds:
        title, _, option_set = build.id.rpartition("/")
        tables[title][option_set] = build
    return tables


def _legend(results: Results) -> Iterator[str]:
    builds: list[BuildTiming | BuildCount] = [*results.builds, *results.counts]
    counted = [each for build in results.counts for each in (*build.kernels, *build.programs)]
    if any(kernel.count for build in builds for kernel in build.kernels):
        yield "(N) is the run-time size of the call; --count sets it."
    if counted:
        yield "A count is of one call in an emulator. It does not say how long the call takes."
    if any(build.kernels for build in results.counts):
        yield "per FMA: over the fewest vector multiply-adds that the product needs."
    if any(each.helper_instructions for each in counted):
        yield "helpers: the share in orch's soft-float routines; your toolchain's will differ."
    if any(build.unit == "fuel" for build in results.counts):
        yield "fuel: WebAssembly operators as wasmtime counts them, not machine instructions."


def _name(kernel: KernelTiming | KernelCount) -> str:
    return f"{kernel.name} ({kernel.count})" if kernel.count else kernel.name


def _print_table(title: str, option_sets: Mapping[str, Sequence[KernelTiming]]) -> None:
    """Prints a row for each kernel and option set. A kernel's fastest time is bold."""
    rows: list[list[Cell]] = []
    for alternatives in zip(*option_sets.values(), strict=True):
        for option_set, timing in zip(option_sets, alternatives, strict=True):
            rows.append(
                [
                    _name(timing),
                    *(option_set, timing.strategy, marked_tile(timing.tile, timing.tuned)),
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
        [_program_name(timing), option_set, *_speed(timing, alternatives)]
        for alternatives in zip(*option_sets.values(), strict=True)
        for option_set, timing in zip(option_sets, alternatives, strict=True)
    ]
    columns = [*text_columns("program", "options"), *number_columns("ns", "GFLOP/s", "of peak")]
    _program_grid(literal(title, "bold"), columns, rows, option_sets.values()).print()


def _program_name(program: ProgramTiming | ProgramCount) -> str:
    return f"{program.name} ({program.frames} frames)" if program.frames else program.name


def _program_grid(
    title: Text,
    columns: Sequence[Column],
    rows: Sequence[Sequence[Cell]],
    option_sets: Iterable[Sequence[ProgramTiming | ProgramCount]],
) -> Grid:
    """Adds a column of tuned plans, if there are any. A program's option sets follow each other."""
    tuned = [
        len(each.tuned_functions)
        for programs in zip(*option_sets, strict=True)
        for each in programs
    ]
    if not any(tuned):
        return Grid(title, columns, rows)
    marked = [[*row, tuned_count(count)] for row, count in zip(rows, tuned, strict=True)]
    return Grid(title, [*columns, *text_columns("plans")], marked)


def _speed(timing: _Timing, alternatives: Sequence[_Timing]) -> list[Cell]:
    time = timing.ns_per_call
    is_fastest = len(alternatives) > 1 and time == min(each.ns_per_call for each in alternatives)
    decimals = 1 if time < 1000 else 0
    shown = Text(f"{time:.{decimals}f}", "bold" if is_fastest else "")
    return [shown, f"{timing.gflops:.1f}", f"{timing.share_of_peak:.0%}"]


def _print_counts(title: str, option_sets: Mapping[str, BuildCount]) -> None:
    """Prints the kernels' table and the programs'. Neither has a column of the timings' numbers."""
    builds = list(option_sets.values())
    first = builds[0]
    name = f"{title}:{first.variant}" if first.variant else title
    heading = Text.assemble(literal(name, "bold"), f"  a count in {first.emulator}, not a time")
    has_helpers = any(
        each.helper_instructions for b in builds for each in (*b.kernels, *b.programs)
    )
    executed = number_columns(first.unit, *(["helpers"] if has_helpers else []))
    if first.kernels:
        rows: list[list[Cell]] = [
            [
                *(_name(kernel), option_set, kernel.strategy),
                marked_tile(kernel.tile, kernel.tuned),
                *_executed(kernel, alternatives, has_helpers),
                _per_multiply_add(kernel),
            ]
            for alternatives in zip(*(build.kernels for build in builds), strict=True)
            for option_set, kernel in zip(option_sets, alternatives, strict=True)
        ]
        names = text_columns("kernel", "options", "strategy", "tile")
        Grid(heading, [*names, *executed, *number_columns("per FMA")], rows).print()
    if first.programs:
        rows = [
            [_program_name(program), option_set, *_executed(program, alternatives, has_helpers)]
            for alternatives in zip(*(build.programs for build in builds), strict=True)
            for option_set, program in zip(option_sets, alternatives, strict=True)
        ]
        columns = [*text_columns("program", "options"), *executed]
        _program_grid(heading, columns, rows, (build.programs for build in builds)).print()


def _executed(
    call: FunctionCount, alternatives: Sequence[FunctionCount], has_helpers: bool
) -> list[Cell]:
    total = call.instructions
    is_fewest = len(alternatives) > 1 and total == min(each.instructions for each in alternatives)
    cells: list[Cell] = [Text(f"{total:,}", "bold" if is_fewest else "")]
    if has_helpers:
        cells.append(f"{call.helper_instructions / total:.0%}")
    return cells


def _per_multiply_add(kernel: KernelCount) -> str:
    ratio = kernel.instructions_per_multiply_add
    return "-" if ratio is None else f"{ratio:.2f}"

"""The report's first part: each recipe's kernels and programs, with their plans and metrics."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from rich.text import Text

from orchestrator.manifest import (
    KernelRecord,
    Manifest,
    ProgramRecord,
    Status,
    TargetRecord,
    grouped,
)
from orchestrator.report.buffers import print_buffers
from orchestrator.report.cells import (
    alignment,
    largest,
    maximum,
    memory_cells,
    memory_names,
    registers,
    spills,
    tile,
    tuned_count,
)
from orchestrator.report.console import literal
from orchestrator.report.grid import Cell, Column, Grid, number_columns, text_columns
from orchestrator.report.verdicts import verdict

MOST_KERNELS_LISTED = 24
_Groups = Mapping[str, Mapping[str, Sequence[Cell]]]
"""A table's cells, by the name of a kernel, program or target, and then by option set."""


def print_details(recipe: str, builds: Sequence[Manifest], all_rows: bool) -> None:
    if with_kernels := [build for build in builds if build.kernels]:
        if all_rows or all(len(build.kernels) <= MOST_KERNELS_LISTED for build in builds):
            _print_kernels(recipe, with_kernels)
        else:
            _print_maxima(recipe, with_kernels)
    if with_programs := [build for build in builds if build.programs]:
        _print_programs(recipe, with_programs)
        print_buffers(with_programs)


def _print_kernels(recipe: str, recipe_builds: Sequence[Manifest]) -> None:
    columns = [
        *text_columns("strategy", "tile"),
        *number_columns("regs", "spills", "stack", "align", "code"),
        *text_columns("verdict"),
    ]
    sections = _by_target(
        recipe_builds, lambda build: {k.name: _kernel_cells(k, build.target) for k in build.kernels}
    )
    _print_table(f"Kernels of {recipe}", "kernel", columns, sections)


def _print_programs(recipe: str, recipe_builds: Sequence[Manifest]) -> None:
    has_tuned = any(each.tuned_functions for build in recipe_builds for each in build.programs)
    memories = memory_names(each for build in recipe_builds for each in build.programs)
    columns = [
        *number_columns("regs", "spills", "stack", *memories, "constants", "code"),
        *text_columns("verdict", *(["plans"] if has_tuned else [])),
    ]

    def cells(program: ProgramRecord, target: TargetRecord) -> list[Cell]:
        plans = [tuned_count(len(program.tuned_functions))] if has_tuned else []
        return [*_program_cells(program, target, memories), *plans]

    sections = _by_target(
        recipe_builds, lambda build: {p.name: cells(p, build.target) for p in build.programs}
    )
    _print_table(f"Programs of {recipe}", "program", columns, sections)


def _by_target(
    recipe_builds: Sequence[Manifest], rows: Callable[[Manifest], Mapping[str, Sequence[Cell]]]
) -> list[tuple[Text, _Groups]]:
    sections: list[tuple[Text, _Groups]] = []
    for name, builds in grouped(recipe_builds, lambda build: build.id.rpartition("/")[0]).items():
        groups: dict[str, dict[str, Sequence[Cell]]] = defaultdict(dict)
        for build in builds:
            for subject, cells in rows(build).items():
                groups[subject][build.option_set] = cells
        title = literal(builds[0].id if len(builds) == 1 else name, "bold")
        if runners := sorted({build.verification.runner or "" for build in builds} - {""}):
            title = Text.assemble(title, literal(f"  runner: {', '.join(runners)}", "not bold"))
        sections.append((title, groups))
    return sections


def _kernel_cells(kernel: KernelRecord, target: TargetRecord) -> list[Cell]:
    return [
        kernel.strategy,
        tile(kernel),
        registers(kernel.vector_registers_used, target),
        spills([kernel]),
        largest([kernel.stack_bytes]),
        alignment([kernel]),
        kernel.code_size_bytes,
        verdict(kernel.verification.status),
    ]


def _program_cells(
    program: ProgramRecord, target: TargetRecord, memories: Sequence[str]
) -> list[Cell]:
    return [
        registers(program.vector_registers_used, target),
        spills([program]),
        largest([program.stack_bytes]),
        *memory_cells(program, memories),
        program.constant_bytes,
        program.code_size_bytes,
        verdict(program.verification.status),
    ]


def _print_maxima(recipe: str, builds: Sequence[Manifest]) -> None:
    groups: dict[str, dict[str, Sequence[Cell]]] = defaultdict(dict)
    has_tuned = any(kernel.tuned for build in builds for kernel in build.kernels)
    for build in builds:
        kernels = build.kernels
        sizes = sorted(kernel.code_size_bytes for kernel in kernels)
        passed = sum(kernel.verification.status is Status.PASSED for kernel in kernels)
        groups[build.target_name][build.option_set] = [
            registers(maximum(k.vector_registers_used for k in kernels), build.target),
            spills(kernels),
            largest(kernel.stack_bytes for kernel in kernels),
            alignment(kernels),
            sizes[-1],
            sizes[len(sizes) // 2],
            Text(f"{passed}/{len(kernels)}", verdict(build.verification.status).style),
            *([tuned_count(sum(kernel.tuned for kernel in kernels))] if has_tuned else []),
        ]
    count = max(len(build.kernels) for build in builds)
    note = f"  the maxima of {count}; `orch report --all` lists each"
    title = Text.assemble(literal(f"Kernels of {recipe}", "bold"), note)
    columns = number_columns("regs", "spills", "stack", "align", "code", "median code", "passed")
    if has_tuned:
        columns += text_columns("plans")
    _print_table(title, "target", columns, [(None, groups)])


def _print_table(
    title: Text | str,
    subject: str,
    columns: Sequence[Column],
    sections: Sequence[tuple[Text | None, _Groups]],
) -> None:
    """Prints a table with a row for each subject and option set, below each section's heading.

    Option sets get a column of their own if the table fits the terminal that way. Otherwise they
    are indented beneath their subject's name.
    """
    option_sets = {name for _, groups in sections for group in groups.values() for name in group}
    plain: list[list[Cell]] = []
    beside: list[list[Cell]] = []
    stacked: list[list[Cell]] = []
    for heading, groups in sections:
        if heading:
            for rows in (plain, beside, stacked):
                rows.append([heading])
        for name, group in groups.items():
            indented = f"  {name}" if heading else name
            stacked.append([indented])
            for option_set, cells in group.items():
                plain.append([indented, *cells])
                beside.append([indented, option_set, *cells])
                stacked.append([f"    {option_set}", *cells])
    if len(option_sets) == 1:
        grid = Grid(title, [*text_columns(subject), *columns], plain)
    else:
        grid = Grid(title, [*text_columns(subject, "options"), *columns], beside)
        if not grid.fits:
            grid = Grid(title, [*text_columns(subject), *columns], stacked)
    grid.print()

"""The closing table, which compares each kernel and program across targets.

A function's figures for all targets stand in one row if the terminal is wide enough. If not, they
stand in one column, and a recipe's functions take as many blocks as they need.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from orchestrator.manifest import Manifest, TargetRecord, grouped
from orchestrator.names import sweep_name
from orchestrator.report.cells import Function, alignment, maximum, registers
from orchestrator.report.console import paragraphs, stdout
from orchestrator.report.details import MOST_KERNELS_LISTED
from orchestrator.report.grid import Cell, Grid, fitting_grids, number_columns, text_columns

_HEADINGS = ("regs", "align", "code")
_NOT_BUILT = ("-",) * len(_HEADINGS)
_Figures = Mapping[tuple[str, str], Sequence[Cell]]
"""The cells under _HEADINGS, by the names of their row and of their group of columns."""


def print_across_targets(builds: Sequence[Manifest], all_rows: bool) -> None:
    stdout.print("Across targets", style="bold")
    for recipe, own in grouped(builds, lambda build: build.recipe_name).items():
        for block in _blocks(recipe, _figures(own, all_rows)):
            block.print()
    if any(len(each) > 1 for build in builds for each in _subjects(build, all_rows).values()):
        legend = "(N): the most among N kernels, and their range of code; see `orch report --all`."
        stdout.print(paragraphs(legend, "dim"))


def _figures(builds: Sequence[Manifest], all_rows: bool) -> _Figures:
    """The cells, in a row for each function and option set, and columns for each target."""
    has_several_sets = len({build.option_set for build in builds}) > 1
    by_subject: dict[str, dict[tuple[str, str], Sequence[Cell]]] = defaultdict(dict)
    for build in builds:
        for subject, functions in _subjects(build, all_rows).items():
            row = f"{subject} {build.option_set}" if has_several_sets else subject
            by_subject[subject][row, build.target_name] = _cells(functions, build.target)
    return {place: cells for own in by_subject.values() for place, cells in own.items()}


def _subjects(build: Manifest, all_rows: bool) -> dict[str, Sequence[Function]]:
    """The functions behind each entry of the table, by the entry's name.

    If there are too many kernels to list, a sweep's kernels share an entry. If there are still
    too many, all kernels share one.
    """
    kernels: dict[str, list[Function]] = {each.name: [each] for each in build.kernels}
    if not all_rows and len(kernels) > MOST_KERNELS_LISTED:
        for lookup in build.lookups:
            sweep = sweep_name(build.recipe_name, lookup.symbol)
            members = [each for name in lookup.kernels for each in kernels.pop(name, [])]
            kernels[f"{sweep} ({len(members)})"] = members
        if len(kernels) > MOST_KERNELS_LISTED:
            kernels = {f"kernels ({len(build.kernels)})": list(build.kernels)}
    return {**kernels, **{each.name: [each] for each in build.programs}}


def _cells(functions: Sequence[Function], target: TargetRecord) -> list[Cell]:
    sizes = [each.code_size_bytes for each in functions]
    return [
        registers(maximum(each.vector_registers_used for each in functions), target),
        alignment(functions),
        sizes[0] if min(sizes) == max(sizes) else f"{min(sizes)}-{max(sizes)}",
    ]


def _blocks(recipe: str, figures: _Figures) -> Iterator[Grid]:
    subjects, targets = (list(dict.fromkeys(names)) for names in zip(*figures, strict=True))
    side_by_side = _grid(recipe, subjects, targets, figures)
    if side_by_side.fits or len(targets) == 1:
        yield side_by_side
        return
    transposed = {(target, subject): cells for (subject, target), cells in figures.items()}
    yield from fitting_grids(lambda some: _grid(recipe, targets, some, transposed), subjects)


def _grid(recipe: str, rows: Sequence[str], groups: Sequence[str], figures: _Figures) -> Grid:
    columns = [each for group in groups for each in number_columns(*_HEADINGS, group=group)]
    lines: list[list[Cell]] = [
        [row, *(cell for group in groups for cell in figures.get((row, group), _NOT_BUILT))]
        for row in rows
        if any((row, group) in figures for group in groups)
    ]
    return Grid("", [*text_columns(recipe), *columns], lines)

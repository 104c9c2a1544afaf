"""The report of some builds at the terminal, in the order in which it is printed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from orchestrator.manifest import Manifest, Verification, grouped
from orchestrator.report.across_targets import print_across_targets
from orchestrator.report.cells import LIBRARY_SIZES, library_sizes
from orchestrator.report.console import counted, paragraphs, stdout
from orchestrator.report.details import print_details
from orchestrator.report.grid import Cell, Grid, number_columns, text_columns
from orchestrator.report.targets import print_targets
from orchestrator.report.verdicts import print_reasons, total, verdict

_LEGEND = (
    "regs: vector registers used/available. align: required/fastest. Sizes in bytes.\n"
    "flash: code + constants. ram: the largest stack + scratch + state."
)


def print_builds(
    manifests: Sequence[Manifest], all_rows: bool = False, summary: bool = False
) -> None:
    """With `summary`, the tables before that of the builds are left out."""
    if not summary:
        parts = [part for manifest in manifests for part in manifest.by_variant()]
        print_targets(part.target for part in parts)
        for recipe, builds in grouped(parts, lambda build: build.recipe_name).items():
            print_details(recipe, builds, all_rows)
    _print_libraries(manifests)
    if compiled := [build for build in manifests if build.functions]:
        print_across_targets(compiled, all_rows)
        stdout.print(paragraphs(_LEGEND, "dim"))
        remarks = notes(manifests, shows_spills=not summary)
        stdout.print(paragraphs("".join(f"{note}\n" for note in remarks)))
    print_reasons(manifests)
    stdout.print(total(manifests))


def _print_libraries(manifests: Sequence[Manifest]) -> None:
    columns = [
        *text_columns("build"),
        *number_columns(*LIBRARY_SIZES),
        *text_columns("verdict", "runner"),
    ]
    rows: list[list[Cell]] = []
    for manifest in manifests:
        rows.append([manifest.id, *library_sizes(manifest), *_outcome(manifest.verification)])
        rows += [
            [f"  {each.name}", each.code_size_bytes, "", "", "", *_outcome(each.verification)]
            for each in manifest.variants
        ]
    Grid("Builds", columns, rows).print()


def _outcome(verification: Verification) -> list[Cell]:
    return [verdict(verification.status), verification.runner or "-"]


def notes(manifests: Sequence[Manifest], shows_spills: bool = True) -> Iterator[str]:
    """The notes below the tables, such as the symbols that a build needs at link time."""
    if shows_spills and any(
        each.inner_loop_spills for build in manifests for each in build.functions
    ):
        yield "! marks spills or reloads in an innermost loop; `orch disasm` shows them."
    weights: dict[str, int] = defaultdict(int)
    for build in manifests:
        for program in build.programs:
            weights[program.symbol] = max(weights[program.symbol], program.weights_bytes)
    for symbol, size in weights.items():
        if size:
            yield f"Neither flash nor ram counts the {size} bytes of {symbol}'s run-time weights."
    for build in manifests:
        if build.undefined_symbols:
            yield f"{build.id} needs {', '.join(build.undefined_symbols)} at link time."
        for noun, records in (("kernel", build.kernels), ("program", build.programs)):
            if undecoded := sum(bool(each.undecoded_bytes) for each in records):
                some = counted(undecoded, noun)
                yield f"{build.id}: undecoded bytes in {some}, whose figures may be too low."

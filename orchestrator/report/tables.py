"""The report of some builds: their targets, their kernels and programs, then their verdicts."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from rich.text import Text

from orchestrator.manifest import (
    KernelRecord,
    Manifest,
    ProgramRecord,
    Status,
    TargetRecord,
    Verification,
)
from orchestrator.report.console import counted, literal, stdout
from orchestrator.report.grid import Cell, Column, Grid, number_columns, text_columns
from orchestrator.report.targets import print_targets
from orchestrator.report.verdicts import print_reasons, total, verdict

MOST_KERNELS_LISTED = 24
_LEGEND = "regs: vector registers used/available. align: required/fastest. Sizes in bytes."
_Groups = Mapping[str, Mapping[str, Sequence[Cell]]]
"""A table's cells, by the name of a kernel, program or target, and then by option set."""


class _Id(NamedTuple):
    recipe: str
    target: str
    option_set: str


def _id(manifest: Manifest) -> _Id:
    recipe, _, rest = manifest.id.partition("/")
    target, _, option_set = rest.partition("/")
    return _Id(recipe, target, option_set)


def _grouped(
    manifests: Iterable[Manifest], key: Callable[[_Id], str]
) -> Mapping[str, list[Manifest]]:
    groups = defaultdict(list)
    for manifest in manifests:
        groups[key(_id(manifest))].append(manifest)
    return groups


def print_builds(
    manifests: Sequence[Manifest], all_rows: bool = False, summary: bool = False
) -> None:
    if not summary:
        _print_details(manifests, all_rows)
    _print_objects(manifests)
    print_reasons(manifests)
    stdout.print(total(manifests))


def _print_details(manifests: Sequence[Manifest], all_rows: bool) -> None:
    parts = [part for manifest in manifests for part in manifest.by_variant()]
    print_targets(part.target for part in parts)
    compiled = [part for part in parts if part.functions]
    for recipe, builds in _grouped(compiled, lambda id: id.recipe).items():
        with_kernels = [build for build in builds if build.kernels]
        if all_rows or all(len(build.kernels) <= MOST_KERNELS_LISTED for build in builds):
            _print_kernels(with_kernels)
        else:
            _print_summary(recipe, with_kernels)
        _print_programs([build for build in builds if build.programs])
    if compiled:
        stdout.print(_LEGEND, style="dim", end="\n\n")


def _print_kernels(recipe_builds: Sequence[Manifest]) -> None:
    columns = [
        *text_columns("strategy", "tile"),
        *number_columns("regs", "spills", "stack", "align", "code"),
        *text_columns("verdict"),
    ]
    tables = _by_target(
        recipe_builds, lambda build: {k.name: _kernel_cells(k, build.target) for k in build.kernels}
    )
    _print_comparisons("kernel", columns, tables)


def _print_programs(recipe_builds: Sequence[Manifest]) -> None:
    has_tuned = any(each.tuned_functions for build in recipe_builds for each in build.programs)
    memories = memory_names(each for build in recipe_builds for each in build.programs)
    columns = [
        *number_columns("regs", "spills", "stack", *memories, "constants", "code"),
        *text_columns("verdict", *(["plans"] if has_tuned else [])),
    ]

    def cells(program: ProgramRecord, target: TargetRecord) -> list[Cell]:
        plans = [tuned_count(len(program.tuned_functions))] if has_tuned else []
        return [*_program_cells(program, target, memories), *plans]

    tables = _by_target(
        recipe_builds, lambda build: {p.name: cells(p, build.target) for p in build.programs}
    )
    _print_comparisons("program", columns, tables)
    _print_buffers(recipe_builds)


def _by_target(
    recipe_builds: Sequence[Manifest], rows: Callable[[Manifest], Mapping[str, Sequence[Cell]]]
) -> list[tuple[Text, _Groups]]:
    tables: list[tuple[Text, _Groups]] = []
    for name, builds in _grouped(recipe_builds, lambda id: f"{id.recipe}/{id.target}").items():
        groups: dict[str, dict[str, Sequence[Cell]]] = defaultdict(dict)
        for build in builds:
            for subject, cells in rows(build).items():
                groups[subject][_id(build).option_set] = cells
        title = literal(builds[0].id if len(builds) == 1 else name, "bold")
        if runners := sorted({build.verification.runner or "" for build in builds} - {""}):
            title = Text.assemble(title, literal(f"  runner: {', '.join(runners)}", "not bold"))
        tables.append((title, groups))
    return tables


def _kernel_cells(kernel: KernelRecord, target: TargetRecord) -> list[Cell]:
    return [
        kernel.strategy,
        tile(kernel),
        registers(kernel.vector_registers_used, target),
        _spills([kernel]),
        largest([kernel.stack_bytes]),
        _alignment([kernel]),
        kernel.code_size_bytes,
        verdict(kernel.verification.status),
    ]


def tile(kernel: KernelRecord) -> str:
    return marked_tile(kernel.tile, kernel.tuned)


def memory_names(programs: Iterable[ProgramRecord]) -> list[str]:
    """A column for the scratch, and one each for state and weights if some program has them."""
    return sorted({each.name for program in programs for each in program.memories})


def memory_cells(program: ProgramRecord, names: Sequence[str]) -> list[int | str]:
    sizes: dict[str, int | str] = {each.name: each.size for each in program.memories}
    return [sizes.get(name, "-") for name in names]


def _program_cells(
    program: ProgramRecord, target: TargetRecord, memories: Sequence[str]
) -> list[Cell]:
    return [
        registers(program.vector_registers_used, target),
        _spills([program]),
        largest([program.stack_bytes]),
        *memory_cells(program, memories),
        program.constant_bytes,
        program.code_size_bytes,
        verdict(program.verification.status),
    ]


def marked_tile(tile: str, is_tuned: bool) -> str:
    return f"{tile} tuned" if is_tuned else tile


def tuned_count(count: int) -> str:
    return f"{count} tuned" if count else "-"


def _maximum(values: Iterable[int | None]) -> int | None:
    return max((value for value in values if value is not None), default=None)


def largest(values: Iterable[int | None]) -> str:
    """The largest value as text, or "-" if the target does not have this metric."""
    most = _maximum(values)
    return "-" if most is None else str(most)


def registers(used: int | None, target: TargetRecord) -> str:
    available = target.vector_register_count
    return f"{used}/{available}" if available and used is not None else "-"


def _alignment(kernels: Sequence[KernelRecord]) -> str:
    required = max(kernel.required_alignment for kernel in kernels)
    return f"{required}/{max(kernel.preferred_alignment for kernel in kernels)}"


def _spills(functions: Sequence[KernelRecord | ProgramRecord]) -> Text:
    most = largest(each.spills for each in functions)
    if any(each.inner_loop_spills for each in functions):
        return Text(f"{most}!", "bold red")
    return Text(most, "" if most in ("0", "-") else "yellow")


def _print_summary(recipe: str, builds: Sequence[Manifest]) -> None:
    groups: dict[str, dict[str, Sequence[Cell]]] = defaultdict(dict)
    has_tuned = any(kernel.tuned for build in builds for kernel in build.kernels)
    for build in builds:
        kernels = build.kernels
        sizes = sorted(kernel.code_size_bytes for kernel in kernels)
        passed = sum(kernel.verification.status is Status.PASSED for kernel in kernels)
        groups[_id(build).target][_id(build).option_set] = [
            registers(_maximum(k.vector_registers_used for k in kernels), build.target),
            _spills(kernels),
            largest(kernel.stack_bytes for kernel in kernels),
            _alignment(kernels),
            sizes[-1],
            sizes[len(sizes) // 2],
            Text(f"{passed}/{len(kernels)}", verdict(build.verification.status).style),
            *([tuned_count(sum(kernel.tuned for kernel in kernels))] if has_tuned else []),
        ]
    count = counted(max(len(build.kernels) for build in builds), "kernel")
    note = f"  the maxima of {count}; `orch report --all` lists each"
    title = Text.assemble(literal(recipe, "bold"), note)
    columns = number_columns("regs", "spills", "stack", "align", "code", "median code", "passed")
    if has_tuned:
        columns += text_columns("plans")
    _print_comparisons("target", columns, [(title, groups)], name_option_sets=True)


def _print_comparisons(
    subject: str,
    columns: Sequence[Column],
    tables: Sequence[tuple[Text, _Groups]],
    name_option_sets: bool = False,
) -> None:
    """Prints tables with a row for each subject and option set.

    Option sets get a column of their own if every table fits the terminal that way. Otherwise they
    are indented beneath their subject's name.
    """

    def grid(title: Text, groups: _Groups, beside: bool) -> Grid:
        rows = [(name, *row) for name, group in groups.items() for row in group.items()]
        if not name_option_sets and len({option_set for _, option_set, _ in rows}) == 1:
            named = [[name, *cells] for name, _, cells in rows]
            return Grid(title, [*text_columns(subject), *columns], named)
        if beside:
            headings = text_columns(subject, "options")
            return Grid(title, [*headings, *columns], [[n, o, *cells] for n, o, cells in rows])
        stacked: list[list[Cell]] = []
        for name, group in groups.items():
            stacked += [[literal(name, "bold")], *([f"  {o}", *row] for o, row in group.items())]
        return Grid(title, [*text_columns(subject), *columns], stacked)

    grids = [grid(*table, beside=True) for table in tables]
    if not all(each.fits for each in grids):
        grids = [grid(*table, beside=False) for table in tables]
    for each in grids:
        each.print()


def _print_objects(manifests: Sequence[Manifest]) -> None:
    columns = [
        *text_columns("build"),
        *number_columns("code", "constants"),
        *text_columns("verdict", "runner"),
    ]
    rows: list[list[Cell]] = []
    for manifest in manifests:
        sizes = (
            (manifest.code_size_bytes, manifest.constant_bytes) if manifest.files else ("-", "-")
        )
        rows.append([manifest.id, *sizes, *_outcome(manifest.verification)])
        rows += [
            [f"  {each.name}", each.code_size_bytes, "-", *_outcome(each.verification)]
            for each in manifest.variants
        ]
    Grid("Builds", columns, rows).print()
    if remarks := [note for manifest in manifests for note in notes(manifest)]:
        stdout.print(literal("\n".join(dict.fromkeys(remarks))), end="\n\n")


def _outcome(verification: Verification) -> list[Cell]:
    return [verdict(verification.status), verification.runner or "-"]


def notes(manifest: Manifest) -> Iterable[str]:
    if any(each.inner_loop_spills for each in manifest.functions):
        yield "! marks spills or reloads in an innermost loop; `orch disasm` shows them."
    if manifest.undefined_symbols:
        yield f"{manifest.id} needs {', '.join(manifest.undefined_symbols)} at link time."
    for noun, records in (("kernel", manifest.kernels), ("program", manifest.programs)):
        if undecoded := sum(bool(each.undecoded_bytes) for each in records):
            some = counted(undecoded, noun)
            yield f"{manifest.id}: undecoded bytes in {some}, whose figures may be too low."


class _BufferRow(NamedTuple):
    role: str
    name: str
    type: str
    size_bytes: int | str
    required_alignment: int


def _print_buffers(builds: Sequence[Manifest]) -> None:
    """Prints a table of the buffers that each program's caller provides.

    Builds that agree on a buffer share its row, which shows their largest preferred alignment.
    """
    tables: dict[str, dict[_BufferRow, int]] = defaultdict(lambda: defaultdict(int))
    for build in builds:
        for program in build.programs:
            fastest = tables[program.symbol]
            for buffer, preferred in _buffers(program):
                fastest[buffer] = max(fastest[buffer], preferred)
    columns = [*text_columns("buffer", "role", "type"), *number_columns("bytes", "align")]
    for symbol, fastest in tables.items():
        rows: list[list[Cell]] = [
            [b.name, b.role, b.type, b.size_bytes, f"{b.required_alignment}/{preferred}"]
            for b, preferred in fastest.items()
        ]
        Grid(f"Buffers of {symbol}", columns, rows).print()


def _buffers(program: ProgramRecord) -> Iterator[tuple[_BufferRow, int]]:
    """Yields each buffer with its preferred alignment."""
    for role, ports in (("argument", program.arguments), ("result", program.results)):
        for port in ports:
            size = port.size_bytes if port.time_axis is None else f"{port.size_bytes} a frame"
            buffer = _BufferRow(role, port.name, port.written_type, size, port.required_alignment)
            yield buffer, port.preferred_alignment
    for name, size, alignment in program.memories:
        yield _BufferRow(name, name, "-", size, alignment), alignment

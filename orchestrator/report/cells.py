"""How figures are written, in every table that shows them."""

from collections.abc import Iterable, Sequence

from rich.text import Text

from orchestrator.manifest import KernelRecord, Manifest, PortRecord, ProgramRecord, TargetRecord
from orchestrator.pipeline.budgets import flash_parts, ram_parts

Function = KernelRecord | ProgramRecord
LIBRARY_SIZES = ("code", "constants", "flash", "ram")


def library_sizes(build: Manifest) -> Sequence[int | str]:
    """One for each of LIBRARY_SIZES."""
    if not build.files:
        return ["-"] * len(LIBRARY_SIZES)
    totals = (sum(parts(build).values()) for parts in (flash_parts, ram_parts))
    return [build.code_size_bytes, build.constant_bytes, *totals]


def tile(kernel: KernelRecord) -> str:
    return marked_tile(kernel.tile, kernel.tuned)


def memory_names(programs: Iterable[ProgramRecord]) -> list[str]:
    """A column for the scratch, and one each for state and weights if some program has them."""
    return sorted({each.name for program in programs for each in program.memories})


def memory_cells(program: ProgramRecord, names: Sequence[str]) -> list[int | str]:
    sizes: dict[str, int | str] = {each.name: each.size for each in program.memories}
    return [sizes.get(name, "-") for name in names]


def marked_tile(tile: str, is_tuned: bool) -> str:
    return f"{tile} tuned" if is_tuned else tile


def tuned_count(count: int) -> str:
    return f"{count} tuned" if count else "-"


def maximum(values: Iterable[int | None]) -> int | None:
    return max((value for value in values if value is not None), default=None)


def largest(values: Iterable[int | None]) -> str:
    """The largest value as text, or "-" if the target does not have this metric."""
    most = maximum(values)
    return "-" if most is None else str(most)


def registers(used: int | None, target: TargetRecord) -> str:
    available = target.vector_register_count
    return f"{used}/{available}" if available and used is not None else "-"


def alignment(functions: Iterable[Function]) -> str:
    """The most that any operand, argument or result requires, and prefers."""
    records: list[KernelRecord | PortRecord] = []
    for each in functions:
        records += [each] if isinstance(each, KernelRecord) else [*each.arguments, *each.results]
    required = largest(each.required_alignment for each in records)
    return f"{required}/{largest(each.preferred_alignment for each in records)}"


def spills(functions: Sequence[Function]) -> Text:
    most = largest(each.spills for each in functions)
    if any(each.inner_loop_spills for each in functions):
        return Text(f"{most}!", "bold red")
    return Text(most, "" if most in ("0", "-") else "yellow")

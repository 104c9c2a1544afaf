"""The table of targets' vector facts."""

from collections.abc import Iterable, Mapping, Sequence

from orchestrator.dtypes import KERNEL_TYPES
from orchestrator.manifest import TargetRecord
from orchestrator.report.grid import Cell, Grid, number_columns, text_columns
from orchestrator.target.model import Target

_COLUMNS = [
    *text_columns("target", "cpu"),
    *number_columns("vector bytes", "registers", f"lanes {'/'.join(KERNEL_TYPES)}", "align"),
]


def print_targets(targets: Iterable[TargetRecord]) -> None:
    rows = [
        _row(t.name, t.cpu, t.vector_register_bytes, t.vector_register_count, t.lanes)
        for t in targets
    ]
    Grid("Targets", _COLUMNS, list(dict.fromkeys(rows))).print()


def print_catalog(targets: Sequence[Target]) -> None:
    rows = []
    for target in targets:
        facts = target.best_facts
        lanes = {dtype.value: facts.lanes(dtype) for dtype in KERNEL_TYPES}
        registers = facts.register_count if facts.names_registers else None
        cpu = "variants" if target.variants else target.cpu
        rows.append(_row(target.name, cpu, facts.register_bytes, registers, lanes))
    Grid("Targets", _COLUMNS, rows).print()
    Grid("Triples", text_columns("target", "triple"), [(t.name, t.triple) for t in targets]).print()
    variants = [(t.name, ", ".join(v.name for v in t.variants)) for t in targets if t.variants]
    headings = text_columns("target", "chooses the first that the CPU runs")
    Grid("Variants", headings, variants).print()


def _row(
    name: str, cpu: str, vector_bytes: int, registers: int | None, lanes: Mapping[str, int]
) -> tuple[Cell, ...]:
    """The last cell is the preferred alignment, which is the size of a vector."""
    each_type = "/".join(str(lanes.get(dtype, "-")) for dtype in KERNEL_TYPES)
    return (name, cpu, vector_bytes or "-", registers or "-", each_type, vector_bytes or "-")

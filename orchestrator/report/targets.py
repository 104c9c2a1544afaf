"""The table of targets' vector facts."""

from collections.abc import Iterable, Sequence

from orchestrator.dtypes import KERNEL_TYPES
from orchestrator.manifest import TargetRecord
from orchestrator.pipeline.records import target_record
from orchestrator.report.grid import Cell, Grid, number_columns, text_columns
from orchestrator.target.model import Target

_COLUMNS = [
    *text_columns("target", "cpu"),
    *number_columns("vector bytes", "registers", f"lanes {'/'.join(KERNEL_TYPES)}", "align"),
]


def print_targets(targets: Iterable[TargetRecord]) -> None:
    rows = [_row(each, each.cpu) for each in targets]
    Grid("Targets", _COLUMNS, list(dict.fromkeys(rows))).print()


def print_catalog(targets: Sequence[Target]) -> None:
    rows = [_row(target_record(t), "variants" if t.variants else t.cpu) for t in targets]
    Grid("Targets", _COLUMNS, rows).print()
    Grid("Triples", text_columns("target", "triple"), [(t.name, t.triple) for t in targets]).print()
    variants = [(t.name, _variant_names(t)) for t in targets if t.variants]
    headings = text_columns("target", "chooses the first that the CPU runs")
    Grid("Variants", headings, variants).print()


def _variant_names(target: Target) -> str:
    always = {each.name for each in target.variants}
    every = (each.name for each in (target.for_int8 or target).variants)
    return ", ".join(name if name in always else f"{name} (for i8)" for name in every)


def _row(target: TargetRecord, cpu: str) -> tuple[Cell, ...]:
    """The last cell is the preferred alignment, which is the size of a vector."""
    size, registers = target.vector_register_bytes or "-", target.vector_register_count or "-"
    lanes = "/".join(str(target.lanes.get(dtype, "-")) for dtype in KERNEL_TYPES)
    return (target.name, cpu, size, registers, lanes, size)

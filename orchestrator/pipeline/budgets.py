"""Holds a build to its recipe's budgets."""

from collections.abc import Iterator, Mapping

from orchestrator.manifest import Manifest, Status


def apply_budget(record: Manifest, budget: Mapping[str, int]) -> Manifest:
    if not (over := list(overruns(record, budget))):
        return record
    earlier = record.verification.reason if record.verification.status is Status.FAILED else None
    return record.failed("; ".join(filter(None, [earlier, *over])))


def overruns(record: Manifest, budget: Mapping[str, int]) -> Iterator[str]:
    for key, limit in budget.items():
        figures = _figures(record, key)
        if over := {name: size for name, size in figures.items() if (size or 0) > limit}:
            name, size = max(over.items(), key=lambda each: each[1] or 0)
            others = f" (and {len(over) - 1} more)" if len(over) > 1 else ""
            excess = (size or 0) - limit
            yield f"{key} of {name} is {size}, which is {excess} over the budget of {limit}{others}"


def _figures(record: Manifest, key: str) -> dict[str, int | None]:
    """Stack and scratch are needed for one call at a time; the others add up."""
    match key:
        case "stack_bytes":
            return {each.symbol: each.stack_bytes for each in record.functions}
        case "scratch_bytes":
            return {each.symbol: each.scratch_bytes for each in record.programs}
    return {record.library_file: getattr(record, key)}

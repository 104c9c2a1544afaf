"""Checks a build's sizes against its recipe's budgets."""

from collections.abc import Iterator, Mapping

from orchestrator.manifest import Manifest, Status


def apply_budget(record: Manifest, budget: Mapping[str, int]) -> Manifest:
    """Fails the build if it is over a limit. An earlier reason for failure is kept."""
    reasons = list(overruns(record, budget))
    if not reasons:
        return record
    if record.verification.status is Status.FAILED and record.verification.reason:
        reasons.insert(0, record.verification.reason)
    return record.failed("; ".join(reasons))


def overruns(record: Manifest, budget: Mapping[str, int]) -> Iterator[str]:
    """Yields a message for each limit that is exceeded, naming the worst offender."""
    for key, limit in budget.items():
        over = {name: size for name, size in _sizes(record, key).items() if size and size > limit}
        if over:
            name, size = max(over.items(), key=lambda each: each[1])
            others = f" (and {len(over) - 1} more)" if len(over) > 1 else ""
            excess = size - limit
            yield f"{key} of {name} is {size}, which is {excess} over the budget of {limit}{others}"


def _sizes(record: Manifest, key: str) -> dict[str, int | None]:
    """Code and constants are limited for the whole library, and all else for each function."""
    match key:
        case "stack_bytes":
            return {each.symbol: each.stack_bytes for each in record.functions}
        case "scratch_bytes" | "state_bytes" | "weights_bytes":
            return {each.symbol: getattr(each, key) for each in record.programs}
    return {record.library_file: getattr(record, key)}

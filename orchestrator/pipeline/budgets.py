"""Checks a build's sizes against its recipe's budgets."""

from collections.abc import Iterator, Mapping

from orchestrator.manifest import Manifest, Status


def flash_parts(record: Manifest) -> dict[str, int]:
    return {"code": record.code_size_bytes, "constants": record.constant_bytes}


def ram_parts(record: Manifest) -> dict[str, int]:
    """The largest of each kind, which may belong to different functions.

    Run-time weights are left out, like arguments: the caller decides where they lie.
    """
    return {
        part: max(_sizes(record, f"{part}_bytes").values(), default=0)
        for part in ("stack", "scratch", "state")
    }


_SUMS = {"flash_bytes": flash_parts, "ram_bytes": ram_parts}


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
        over = {name: size for name, size in _sizes(record, key).items() if size > limit}
        if over:
            name, size = max(over.items(), key=lambda each: each[1])
            detail = f" (and {len(over) - 1} more)" if len(over) > 1 else ""
            if key in _SUMS:
                parts = _SUMS[key](record)
                detail = f" ({' + '.join(f'{part} {parts[part]}' for part in parts)})"
            excess = size - limit
            yield f"{key} of {name} is {size}, which is {excess} over the budget of {limit}{detail}"


def _sizes(record: Manifest, key: str) -> dict[str, int]:
    """The figure that a key limits: for each function, or for the whole library."""
    match key:
        case "stack_bytes":
            return {each.symbol: each.stack_bytes for each in record.functions}
        case "scratch_bytes" | "state_bytes" | "weights_bytes":
            return {each.symbol: getattr(each, key) for each in record.programs}
    size = sum(_SUMS[key](record).values()) if key in _SUMS else getattr(record, key)
    return {record.library_file: size}

"""The trial of a program's profile counters. program/profile.py says how they must behave."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from orchestrator.manifest import CounterRecord
from orchestrator.verify.cases.trial import Trial
from orchestrator.verify.driver.protocol import Case, Report

COUNTERS = "counters"
_START = (1 << 62) + (1 << 32) - 1
"""Each counter's first value. It reveals code that overwrites a counter or drops a carry."""
_MOST_TICKS = 1 << 48
_WORK_OF_ALL_CALLS = 1 << 25
_WORK_OF_A_CALL = 2000
# A clock may tick only once a microsecond. A step is sure to see a tick after this many calls, or
# this many operations in all.
_SURE_CALLS, _SURE_FLOPS = 2048, 1 << 22


def counter_trial(counters: Sequence[CounterRecord], usual: Case) -> Trial:
    """Calls the program many times in a row. `usual` is a case that ends in any one call of it."""
    work = usual.work + _WORK_OF_A_CALL + (usual.stack_bytes or 0)
    calls = min(max(_WORK_OF_ALL_CALLS // work, 2), _SURE_CALLS)
    start = np.full(len(counters), _START, "<u8").tobytes()
    buffers = tuple(replace(b, content=start) if b.name == COUNTERS else b for b in usual.buffers)
    case = replace(
        usual, buffers=buffers, calls=usual.calls[:-1] + usual.calls[-1:] * calls, work=work * calls
    )
    return Trial(f"{calls} calls in a row", case, partial(_wrong_count, counters, calls))


def _wrong_count(
    counters: Sequence[CounterRecord], calls: int, report: Report, _: Sequence[int]
) -> str | None:
    added = [total - _START for total in np.frombuffer(report.contents[COUNTERS], "<u8").tolist()]
    for index, (counter, ticks) in enumerate(zip(counters, added, strict=True)):
        # A step that is fused into another is counted there, and its own counter must not change.
        has_own_code = counter.counted_in == index
        limit = _MOST_TICKS if has_own_code else 1
        if not 0 <= ticks < limit:
            return f"changed the counter of step {counter.name} by {ticks}"
        is_sure = calls >= _SURE_CALLS or calls * counter.flops >= _SURE_FLOPS
        if has_own_code and not ticks and (is_sure or not any(added)):
            return f"counted no ticks for step {counter.name}"
    return None

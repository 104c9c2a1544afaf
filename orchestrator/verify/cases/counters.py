"""The calls that put a program's profile counters to the test; program/profile.py has the rules."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from orchestrator.manifest import CounterRecord
from orchestrator.verify.cases.trial import Trial
from orchestrator.verify.driver.protocol import Case, Report

COUNTERS = "counters"
_START = (1 << 62) + (1 << 32) - 1
"""Shows a counter that is set instead of added to, and a lost carry."""
_MOST_TICKS = 1 << 48
_WORK_OF_ALL_CALLS = 1 << 25
_WORK_OF_A_CALL = 2000
# A clock may tick only each microsecond. It has done so in a step that ran this often or this long.
_SURE_CALLS, _SURE_FLOPS = 2048, 1 << 22


def counter_trial(counters: Sequence[CounterRecord], usual: Case) -> Trial:
    """`usual` is any one call of the program."""
    work = usual.work + _WORK_OF_A_CALL + (usual.stack_bytes or 0)
    calls = min(max(_WORK_OF_ALL_CALLS // work, 2), _SURE_CALLS)
    start = np.full(len(counters), _START, "<u8").tobytes()
    buffers = tuple(replace(b, content=start) if b.name == COUNTERS else b for b in usual.buffers)
    case = replace(usual, buffers=buffers, calls=usual.calls * calls, work=work * calls)
    return Trial(f"{calls} calls in a row", case, partial(_wrong_count, counters))


def _wrong_count(counters: Sequence[CounterRecord], report: Report, _: Sequence[int]) -> str | None:
    added = [total - _START for total in np.frombuffer(report.contents[COUNTERS], "<u8").tolist()]
    calls = len(report.calls)
    for index, (counter, ticks) in enumerate(zip(counters, added, strict=True)):
        if not 0 <= ticks < (_MOST_TICKS if counter.counted_in == index else 1):
            return f"changed the counter of step {counter.name} by {ticks}"
        is_sure = calls >= _SURE_CALLS or calls * counter.flops >= _SURE_FLOPS
        if counter.counted_in == index and not ticks and (is_sure or not any(added)):
            return f"counted no ticks for step {counter.name}"
    return None

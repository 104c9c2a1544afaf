"""Tunes one product after the other, each in a worker and within its share of the time."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import partial

from orchestrator.ir.sizes import typical
from orchestrator.pipeline.workers import Failure, run_isolated
from orchestrator.recipe.tuning import TuningFile
from orchestrator.tuning import file, search
from orchestrator.tuning.comparison import Role
from orchestrator.tuning.jobs import Job
from orchestrator.tuning.search import SearchResult

LEAST_SHARE_SECONDS = 3.0
"""With less, hardly a candidate would be tried. It is better to leave some functions unreached."""
_LEAST_START_SECONDS = 1.0
_AIM = 0.85
"""The part of its share by which a search means to be done."""
_MOST_SHARES = 2
"""A search that overruns is stopped after this many, so that others still get their turn."""


class Result(StrEnum):
    TUNED = "tuned"
    KEPT_DEFAULT = "kept"
    KEPT_TUNED = "kept tuned"
    BACK_TO_DEFAULT = "back to default"
    BY_HAND = "pinned by hand"
    OUT_OF_TIME = "out of time"
    NOT_REACHED = "not reached"
    FAILED = "failed"


@dataclass(frozen=True)
class Outcome:
    job: Job
    result: Result
    found: SearchResult | None = None
    error: str | None = None


def run_jobs(
    jobs: Sequence[Job],
    files: Mapping[str, TuningFile],
    deadline: float,
    notify: Callable[[str], None],
) -> Iterator[Outcome]:
    """Yields each outcome once it is in its recipe's file. Jobs that are not reached have none."""
    yield from (Outcome(job, Result.BY_HAND) for job in jobs if job.is_pinned_by_hand)
    # The small ones go first, and leave to the large ones what time they do not need.
    waiting = sorted((job for job in jobs if not job.is_pinned_by_hand), key=_multiply_adds)
    for position, job in enumerate(waiting):
        now = time.monotonic()
        left = deadline - now
        if left < _LEAST_START_SECONDS:
            return
        share = max(left / (len(waiting) - position), LEAST_SHARE_SECONDS)
        own_deadline = now + min(left, _MOST_SHARES * share)
        found = _search(job, now + _AIM * min(left, share), own_deadline, notify)
        if isinstance(found, SearchResult):
            if not file.record(files[job.recipe_name].path, job, found):
                yield Outcome(job, Result.BY_HAND)
                continue
            result = _result(job, found)
            if result is Result.BACK_TO_DEFAULT and job.entry and job.entry.note:
                notify(f"{job.build_id}: {job.function}: removed with its note: {job.entry.note}")
            yield Outcome(job, result, found)
        elif time.monotonic() >= own_deadline:
            yield Outcome(job, Result.OUT_OF_TIME)
        else:
            yield Outcome(job, Result.FAILED, error=found.reason)


def _search(
    job: Job, aim: float, deadline: float, notify: Callable[[str], None]
) -> SearchResult | Failure:
    def on_message(_: int, message: str) -> None:
        notify(f"{job.build_id}: {job.function}: {message}")

    task = partial(search.search_until, job, aim, deadline)
    ((_, found),) = run_isolated([task], 1, [search.__name__], on_message)
    return found


def _result(job: Job, found: SearchResult) -> Result:
    if found.comparison.winner is Role.CHALLENGER:
        return Result.TUNED
    if found.comparison.winner is Role.INCUMBENT:
        return Result.KEPT_TUNED
    return Result.BACK_TO_DEFAULT if job.entry else Result.KEPT_DEFAULT


def _multiply_adds(job: Job) -> int:
    matmul = job.matmul
    return math.prod(map(typical, (*matmul.batch, matmul.m, matmul.n, matmul.k)))

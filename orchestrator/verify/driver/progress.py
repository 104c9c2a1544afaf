"""Logs which case the driver is at, going by how much of its results it has written."""

import logging
import threading
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate
from typing import NamedTuple

from orchestrator.verify.runners.base import Job

_news = logging.getLogger(__name__)


class Step(NamedTuple):
    symbol: str
    result_bytes: int


@contextmanager
def following(job: Job, runner: str, steps: Sequence[Step]) -> Iterator[None]:
    ends, is_over = list(accumulate(step.result_bytes for step in steps)), threading.Event()

    def follow() -> None:
        while not is_over.wait(1):
            with suppress(OSError):
                if (done := bisect_right(ends, job.results.stat().st_size)) < len(steps):
                    place = f"{steps[done].symbol}, case {done + 1} of {len(steps)}"
                    _news.info(
                        "%s is at %s, and may take %.0f s", runner, place, job.deadline_seconds
                    )

    follower = threading.Thread(target=follow, daemon=True)
    follower.start()
    try:
        yield
    finally:
        is_over.set()
        follower.join()
    _news.info("comparing the results with numpy's")

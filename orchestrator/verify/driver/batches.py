"""Runs the driver on a build's cases, a batch at a time.

Cases and results pass through temporary files, which on many systems are memory. A batch is
judged before the next is run, so these hold little more than the largest case. Most builds need
only one batch.
"""

import logging
import threading
from bisect import bisect_right
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import accumulate, count
from pathlib import Path
from typing import BinaryIO, NamedTuple

from orchestrator.dtypes import DType
from orchestrator.target.model import Target
from orchestrator.verify.cases.trial import Subject
from orchestrator.verify.driver import protocol
from orchestrator.verify.driver.protocol import Case, Report
from orchestrator.verify.link.parts import Driver
from orchestrator.verify.runners.base import CannotRunError, Job, Runner

_BATCH_BYTES = 32 << 20
"""A new batch is started once the results of the current one would be this large."""
_SECONDS_FOR_ANY_CASE = 1.0
_SECONDS_TO_START = 60.0
_BUSY_MACHINE_FACTOR = 4
"""The driver's timers count CPU time, but a batch's deadline is in wall-clock time."""

_log = logging.getLogger(__name__)


class _QueuedCase(NamedTuple):
    symbol: str
    result_bytes: int


@contextmanager
def _logging_progress(job: Job, runner: str, cases: Sequence[_QueuedCase]) -> Iterator[None]:
    """Logs each second which case the driver is at, going by the size of its results so far."""
    ends = list(accumulate(case.result_bytes for case in cases))
    is_over = threading.Event()

    def follow() -> None:
        while not is_over.wait(1):
            with suppress(OSError):
                done = bisect_right(ends, job.results.stat().st_size)
                if done < len(cases):
                    place = f"{cases[done].symbol}, case {done + 1} of {len(cases)}"
                    _log.info(
                        "%s is at %s, and may take %.0f s", runner, place, job.deadline_seconds
                    )

    follower = threading.Thread(target=follow, daemon=True)
    follower.start()
    try:
        yield
    finally:
        is_over.set()
        follower.join()
    _log.info("comparing the results with numpy's")


@dataclass
class _Batch:
    path: Path
    work_per_second: float
    repeated: Sequence[Case] = ()
    """Setup cases from earlier batches. They run again first, and are not judged again."""
    cases: list[_QueuedCase] = field(default_factory=list)
    groups: set[int] = field(default_factory=set)
    """The subjects with cases in this batch. The driver calls one subject's cases a group."""
    working_seconds: float = 0
    result_bytes: int = 0
    largest_case_bytes: int = 0

    def add(self, stream: BinaryIO, case: Case, group: int, symbol: str) -> None:
        seconds = case.work / self.work_per_second
        protocol.write_case(stream, case, group, _SECONDS_FOR_ANY_CASE + seconds)
        self.cases.append(_QueuedCase(symbol, protocol.report_bytes(case)))
        self.groups.add(group)
        self.working_seconds += seconds
        self.result_bytes += self.cases[-1].result_bytes
        memory_bytes = sum(buffer.memory_bytes for buffer in case.buffers)
        self.largest_case_bytes = max(self.largest_case_bytes, memory_bytes)

    def job(self, driver: Driver) -> Job:
        # The first hang ends a group, so only one of its cases can use up the flat allowance.
        seconds = self.working_seconds + _SECONDS_FOR_ANY_CASE * len(self.groups)
        deadline = _SECONDS_TO_START + _BUSY_MACHINE_FACTOR * seconds
        results = driver.path.with_name("results")
        return Job(
            driver.target, driver.path, self.path, results, deadline, self.largest_case_bytes
        )


def _slowdown(target: Target) -> int:
    """How much longer a small CPU may take for the same work. One f64 `pow` is 19,000 instructions
    on a Cortex-M0+, and one i64 division 1,600 even on a Cortex-M55."""
    if DType.F32 in target.facts.emulated_types:
        return 64
    if target.facts.emulated_types:
        return 32
    return 8 if target.is_microcontroller else 1


def _write_batches(
    runner: Runner, driver: Driver, subjects: Sequence[Subject]
) -> Generator[_Batch, None, None]:
    """Writes the cases to files, and yields each batch when it is full. There is at least one."""
    rate = runner.least_work_per_second / _slowdown(driver.target)
    paths = (driver.path.with_name(f"cases{number}") for number in count())
    setups: list[tuple[Case, int, str]] = []
    with ExitStack() as files:
        batch = _Batch(next(paths), rate)
        stream = files.enter_context(batch.path.open("wb"))
        for group, subject in enumerate(subjects):
            for trial in subject.trials():
                full = None
                # A case without buffers may ask about the calls before it, so it stays with them.
                if batch.result_bytes >= _BATCH_BYTES and trial.case.buffers:
                    stream.close()
                    full = batch
                    batch = _Batch(next(paths), rate, [case for case, *_ in setups])
                    stream = files.enter_context(batch.path.open("wb"))
                    for setup in setups:
                        batch.add(stream, *setup)
                batch.add(stream, trial.case, group, subject.symbol)
                if trial.case.is_setup:
                    setups.append((trial.case, group, subject.symbol))
                del trial  # Free it before the next is made, which may be as large.
                if full:
                    yield full
    yield batch


class Reports:
    """Reads the report of each trial in turn, and runs the driver whenever more are needed.

    `job`, `exit_message` and `addresses` describe the current batch.
    """

    job: Job
    exit_message: str
    addresses: Sequence[int]
    """The address of each function in the running driver."""

    def __init__(self, runner: Runner, driver: Driver, subjects: Sequence[Subject]) -> None:
        self._runner, self._driver = runner, driver
        self._batches = _write_batches(runner, driver, subjects)
        self._open_results = ExitStack()
        self._unread = 0

    def prepare(self) -> None:
        """Runs the next batch if all reports of the last one have been read.

        Call it between trials, when none is in memory, because writing a batch makes trials too.
        """
        if self._unread:
            return
        batch = next(self._batches, None)
        if batch is None:
            return
        self._open_results.close()
        self.job = batch.job(self._driver)
        self.job.results.unlink(missing_ok=True)
        with _logging_progress(self.job, self._runner.name, batch.cases):
            self.exit_message = self._runner.run(self.job)
        batch.path.unlink()
        self._results = self._open_results.enter_context(self.job.results.open("rb"))
        try:
            token, self.addresses = protocol.read_greeting(self._results, len(self._driver.symbols))
            for case in batch.repeated:
                protocol.read_report(self._results, case)
        except protocol.BrokenResultsError:
            raise CannotRunError(f"the driver did not start: {self.exit_message}") from None
        if token != self._driver.token:
            raise CannotRunError("the results are from another driver, perhaps an earlier copy")
        self._unread = len(batch.cases) - len(batch.repeated)

    def read(self, case: Case) -> Report:
        self._unread -= 1
        return protocol.read_report(self._results, case)

    def close(self) -> None:
        self._batches.close()
        self._open_results.close()

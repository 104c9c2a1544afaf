"""One run of the driver over all of a build's subjects."""

from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from orchestrator.manifest import Status, Verification
from orchestrator.target.model import Target
from orchestrator.verify import protocol
from orchestrator.verify.conduct import misconduct
from orchestrator.verify.runners.base import CannotRunError, Job, Runner
from orchestrator.verify.trial import Subject

_SECONDS_FOR_ANY_CASE = 1.0
_SECONDS_TO_START = 60.0
_BUSY_MACHINE_FACTOR = 4
"""The driver's timers count CPU time; the deadline is on the clock."""


def run_subjects(
    runner: Runner, target: Target, driver: Path, function_count: int, subjects: Sequence[Subject]
) -> dict[str, Verification]:
    """Verdicts by symbol."""
    job = _write_job(runner, target, driver, subjects)
    last_words = runner.run(job)
    with job.results.open("rb") as results:
        try:
            addresses = protocol.read_addresses(results, function_count)
        except protocol.BrokenResultsError:
            raise CannotRunError(f"the driver did not start: {last_words}") from None
        unreached = Verification(
            status=Status.NOT_RUN, reason="the driver stopped at an earlier function"
        )
        verdicts = dict.fromkeys((subject.symbol for subject in subjects), unreached)
        for subject in subjects:
            try:
                finding = _first_finding(subject, results, addresses, target)
            except protocol.BrokenResultsError:
                verdicts[subject.symbol] = _verdict(runner, f"the driver stopped: {last_words}")
                break
            verdicts[subject.symbol] = _verdict(runner, finding)
            if subject.gap and not finding:
                verdicts[subject.symbol] = Verification(status=Status.NOT_RUN, reason=subject.gap)
    return verdicts


def _write_job(runner: Runner, target: Target, driver: Path, subjects: Sequence[Subject]) -> Job:
    cases, seconds, largest = driver.with_name("cases"), 0.0, 0
    with cases.open("wb") as stream:
        for group, subject in enumerate(subjects):
            # The first hang ends a subject, so only one case can use up its flat allowance.
            seconds += _SECONDS_FOR_ANY_CASE
            for trial in subject.trials():
                working = trial.case.work / runner.least_work_per_second
                protocol.write_case(stream, trial.case, group, _SECONDS_FOR_ANY_CASE + working)
                seconds += working
                largest = max(largest, sum(len(buffer.content) for buffer in trial.case.buffers))
    deadline = _SECONDS_TO_START + _BUSY_MACHINE_FACTOR * seconds
    return Job(target, driver, cases, driver.with_name("results"), deadline, largest)


def _first_finding(
    subject: Subject, results: BinaryIO, addresses: Sequence[int], target: Target
) -> str | None:
    first = None
    for trial in subject.trials():
        report = protocol.read_report(results, trial.case)
        if first is None:
            finding = misconduct(trial.case, report, target.architecture)
            if finding := finding or trial.wrong_answer(report, addresses):
                first = f"{finding} ({trial.description})"
    return first


def _verdict(runner: Runner, finding: str | None) -> Verification:
    status = Status.FAILED if finding else Status.PASSED
    return Verification(status=status, runner=runner.name, reason=finding)

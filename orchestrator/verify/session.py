"""One run of the driver over all of a build's subjects."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from orchestrator.errors import blames_host
from orchestrator.manifest import Status, Verification
from orchestrator.target.model import Target
from orchestrator.verify import protocol
from orchestrator.verify.conduct import misconduct, needless_exception
from orchestrator.verify.conventions import convention_of
from orchestrator.verify.link import describe_link
from orchestrator.verify.link.parts import Driver
from orchestrator.verify.progress import Step, following
from orchestrator.verify.runners.base import CannotRunError, Job, Runner
from orchestrator.verify.runners.command import RUN_WITH
from orchestrator.verify.trial import Subject

_SECONDS_FOR_ANY_CASE = 1.0
_SECONDS_TO_START = 60.0
_BUSY_MACHINE_FACTOR = 4
"""The driver's timers count CPU time; the deadline is on the clock."""
_SOFT_FLOAT_FACTOR = 16
_DAMAGED = re.compile("own memory was damaged|the driver itself faulted")
"""Among the driver's last words, if a kernel wrote over it."""
_CRASHED = re.compile(r"(killed by|uncaught target) signal (4|5|6|7|8|11|31)\b")
"""The signals that a process brings upon itself, unlike those that are sent to end it."""
_FIRST_WINDOWS_CRASH = 0xC000_0000


def run_subjects(
    runner: Runner, driver: Driver, subjects: Sequence[Subject]
) -> dict[str, Verification]:
    """Verdicts by symbol. A `not_run` names the runner only if all of the subject's trials ran."""
    job, steps = _write_job(runner, driver.target, driver.path, subjects)
    with following(job, runner.name, steps):
        last_words = runner.run(job)
    note = "; ".join(filter(None, (describe_link(driver), runner.note))) or None

    def verdict(status: Status, reason: str | None, digest: str | None = None) -> Verification:
        return Verification(
            status=status, runner=runner.name, reason=reason, note=note, output_digest=digest
        )

    with job.results.open("rb") as results:
        try:
            token, addresses = protocol.read_greeting(results, len(driver.symbols))
        except protocol.BrokenResultsError:
            raise CannotRunError(f"the driver did not start: {last_words}") from None
        if token != driver.token:
            raise CannotRunError("the results are from another driver, perhaps an earlier copy")
        unreached = Verification(
            status=Status.NOT_RUN, reason="the driver stopped at an earlier function"
        )
        verdicts = dict.fromkeys((subject.symbol for subject in subjects), unreached)
        for subject in subjects:
            try:
                finding, digest = _judge(subject, results, addresses, driver.target)
            except protocol.BrokenResultsError as error:
                if error.args:  # A finding from before the results broke off.
                    verdicts[subject.symbol] = verdict(Status.FAILED, str(error))
                elif _was_stopped_by_the_code(runner, last_words):
                    reason = f"the driver stopped: {last_words}"
                    verdicts[subject.symbol] = verdict(Status.FAILED, reason)
                else:
                    verdicts[subject.symbol] = _cut_short(runner, job, last_words)
                break
            if finding := subject.fault or finding:
                verdicts[subject.symbol] = verdict(Status.FAILED, finding)
            elif subject.gap:
                verdicts[subject.symbol] = verdict(Status.NOT_RUN, subject.gap, digest)
            else:
                verdicts[subject.symbol] = verdict(Status.PASSED, None, digest)
    return verdicts


def _was_stopped_by_the_code(runner: Runner, last_words: str) -> bool:
    """The driver catches faults and hangs and reports them, so results that break off are the
    host's doing unless there is evidence against the code."""
    if _DAMAGED.search(last_words):
        return True
    # How a user's command ended says nothing about the driver behind it.
    if runner.name == RUN_WITH or blames_host(last_words):
        return False
    if silent_exit := re.fullmatch(r"exit status (\d+)", last_words):
        status = int(silent_exit[1])
        return status == 0 or status >= _FIRST_WINDOWS_CRASH
    return _CRASHED.search(last_words) is not None


def _cut_short(runner: Runner, job: Job, last_words: str) -> Verification:
    if runner.name == RUN_WITH:
        ending = f"{job.results.stat().st_size} bytes; {last_words}"
        reason = f"the command's output was cut short or altered ({ending})"
    else:
        reason = f"the {runner.name} runner was cut short before any wrong answer: {last_words}"
    return Verification(status=Status.NOT_RUN, reason=reason)


def _write_job(
    runner: Runner, target: Target, driver: Path, subjects: Sequence[Subject]
) -> tuple[Job, list[Step]]:
    steps = []
    cases, seconds, largest = driver.with_name("cases"), 0.0, 0
    rate = runner.least_work_per_second / (_SOFT_FLOAT_FACTOR if target.facts.emulated_types else 1)
    with cases.open("wb") as stream:
        for group, subject in enumerate(subjects):
            # The first hang ends a subject, so only one case can use up its flat allowance.
            seconds += _SECONDS_FOR_ANY_CASE
            for trial in subject.trials():
                working = trial.case.work / rate
                protocol.write_case(stream, trial.case, group, _SECONDS_FOR_ANY_CASE + working)
                seconds += working
                steps.append(Step(subject.symbol, protocol.report_bytes(trial.case)))
                largest = max(largest, sum(buffer.memory_bytes for buffer in trial.case.buffers))
                del trial  # before the next one is made, which may be as large
    deadline = _SECONDS_TO_START + _BUSY_MACHINE_FACTOR * seconds
    return Job(target, driver, cases, driver.with_name("results"), deadline, largest), steps


def _judge(
    subject: Subject, results: BinaryIO, addresses: Sequence[int], target: Target
) -> tuple[str | None, str | None]:
    """The first finding; or, with none, the digest of the outputs that all targets share."""
    first, shared = None, []
    for trial in subject.trials():
        try:
            report = protocol.read_report(results, trial.case)
        except protocol.BrokenResultsError:
            raise protocol.BrokenResultsError(*filter(None, [first])) from None
        if first is None:
            finding = misconduct(trial.case, report, convention_of(target))
            finding = finding or trial.wrong_answer(report, addresses)
            if finding := finding or needless_exception(trial.case, report):
                first = f"{finding} ({trial.description})"
            elif trial.output_bytes:
                shared.append(hashlib.sha256(trial.output_bytes(report)).digest())
        del trial, report  # before the next ones are made, which may be as large
    return first, hashlib.sha256(b"".join(shared)).hexdigest() if shared and not first else None

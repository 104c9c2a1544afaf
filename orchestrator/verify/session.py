"""Runs all of a build's trials on one runner, and turns the driver's reports into verdicts."""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from orchestrator.dtypes import DType
from orchestrator.errors import FIRST_WINDOWS_CRASH, blames_host
from orchestrator.manifest import Status, Verification
from orchestrator.target.model import Target
from orchestrator.verify.abi_checks import abi_violation, spurious_exception
from orchestrator.verify.cases.trial import Subject, Trial
from orchestrator.verify.driver import protocol
from orchestrator.verify.driver.batches import Reports
from orchestrator.verify.driver.conventions import convention_of
from orchestrator.verify.link import describe_link
from orchestrator.verify.link.parts import Driver
from orchestrator.verify.runners.base import Job, Runner
from orchestrator.verify.runners.command import RUN_WITH

_SECONDS_FOR_SPARE_TRIALS = 200
"""A subject's spare trials stop after the work that its runner does in this time at worst. Runners
are usually many times faster."""
_SOFT_FLOAT_SLOWDOWN = 16
_DAMAGED = re.compile("own memory was damaged|the driver itself faulted")
"""What the driver or the emulator prints if a kernel has overwritten the driver's memory."""
_CRASHED = re.compile(r"(killed by|uncaught target) signal (4|5|7|8|11|31)\b")
"""The signals of a crash, such as SIGSEGV, as opposed to those that another process sends. The
driver never aborts, so SIGABRT is an emulator's own failure."""


def run_subjects(
    runner: Runner, driver: Driver, subjects: Sequence[Subject]
) -> dict[str, Verification]:
    """Verdicts by symbol. A `not_run` names the runner only if all of the subject's trials ran."""
    note = "; ".join(filter(None, (describe_link(driver), runner.note))) or None

    def verdict(status: Status, reason: str | None, digest: str | None = None) -> Verification:
        return Verification(
            status=status, runner=runner.name, reason=reason, note=note, output_digest=digest
        )

    most_work = _SECONDS_FOR_SPARE_TRIALS * runner.least_work_per_second
    if DType.F32 in driver.target.facts.emulated_types:
        most_work /= _SOFT_FLOAT_SLOWDOWN
    subjects = [replace(s, trials=partial(_within, most_work, s.trials)) for s in subjects]
    with closing(Reports(runner, driver, subjects)) as reports:
        reports.prepare()
        unreached = Verification(
            status=Status.NOT_RUN, reason="the driver stopped at an earlier function"
        )
        verdicts = dict.fromkeys((subject.symbol for subject in subjects), unreached)
        for subject in subjects:
            try:
                finding, digest = _judge(subject, reports, driver.target)
            except protocol.BrokenResultsError as error:
                job, exit_message = reports.job, reports.exit_message
                if error.args:  # `_judge` had found a problem before the results ended.
                    verdicts[subject.symbol] = verdict(Status.FAILED, str(error))
                elif _was_stopped_by_the_code(runner, exit_message):
                    reason = f"the driver stopped: {exit_message}"
                    verdicts[subject.symbol] = verdict(Status.FAILED, reason)
                else:
                    verdicts[subject.symbol] = _cut_short(runner, job, exit_message)
                break
            if finding := subject.fault or finding:
                verdicts[subject.symbol] = verdict(Status.FAILED, finding)
            elif gap := subject.gap():
                verdicts[subject.symbol] = verdict(Status.NOT_RUN, gap, digest)
            else:
                verdicts[subject.symbol] = verdict(
                    Status.PASSED, None, digest or subject.output_digest
                )
    return verdicts


def _within(most_work: float, trials: Callable[[], Iterator[Trial]]) -> Iterator[Trial]:
    """Leaves out the spare trials that come after this much work."""
    done = 0

    def is_kept(trial: Trial) -> bool:
        nonlocal done
        done += trial.case.work
        return done <= most_work or not trial.is_spare

    return filter(is_kept, trials())


def _was_stopped_by_the_code(runner: Runner, exit_message: str) -> bool:
    """Whether the code under test is to blame for results that end early.

    The driver catches and reports faults and hangs, so the host is blamed unless the exit message
    points at the code.
    """
    if _DAMAGED.search(exit_message):
        return True
    # How a user's command ended says nothing about the driver behind it.
    if runner.name == RUN_WITH or blames_host(exit_message):
        return False
    if silent_exit := re.fullmatch(r"exit status (\d+)", exit_message):
        status = int(silent_exit[1])
        return status == 0 or status >= FIRST_WINDOWS_CRASH
    return _CRASHED.search(exit_message) is not None


def _cut_short(runner: Runner, job: Job, exit_message: str) -> Verification:
    """The `not_run` verdict for results that ended early through no fault of the code."""
    if runner.name == RUN_WITH:
        ending = f"{job.results.stat().st_size} bytes; {exit_message}"
        reason = f"the command's output was cut short or altered ({ending})"
    else:
        reason = f"the {runner.name} runner was cut short before any wrong answer: {exit_message}"
    return Verification(status=Status.NOT_RUN, reason=reason)


def _judge(subject: Subject, reports: Reports, target: Target) -> tuple[str | None, str | None]:
    """Returns the first problem found, if any, and the `bit_exact` digest of the outputs.

    There is a digest only if nothing went wrong. Reports are read even after a problem, because
    the next subject's follow them in the stream.
    """
    first_problem, output_hashes = None, []
    for trial in subject.trials():
        try:
            report = reports.read(trial.case)
        except protocol.BrokenResultsError:
            if first_problem:
                raise protocol.BrokenResultsError(first_problem) from None
            raise protocol.BrokenResultsError from None
        if first_problem is None:
            problem = (
                abi_violation(trial.case, report, convention_of(target))
                or trial.wrong_answer(report, reports.addresses)
                or spurious_exception(trial.case, report)
            )
            if problem:
                first_problem = f"{problem} ({trial.description})"
            elif trial.output_bytes:
                output_hashes.append(hashlib.sha256(trial.output_bytes(report)).digest())
        del trial, report  # Free them before the next ones are made, which may be as large.
        reports.prepare()
    if first_problem or not output_hashes:
        return first_problem, None
    return None, hashlib.sha256(b"".join(output_hashes)).hexdigest()

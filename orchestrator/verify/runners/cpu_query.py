"""Finds the features of the CPU behind `--run-with`, by asking it in a tiny driver."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from orchestrator.manifest import Status
from orchestrator.target import probe
from orchestrator.target.model import Target
from orchestrator.verify.cases.trial import Subject, Trial
from orchestrator.verify.driver.protocol import Case, DriverCall, Report
from orchestrator.verify.link import link_driver
from orchestrator.verify.link.parts import Driver
from orchestrator.verify.runners.base import CannotRunError, Runner
from orchestrator.verify.runners.cpus import FAMILIES, name_features
from orchestrator.verify.runners.cpus.model import QUERY_SYMBOL
from orchestrator.verify.session import run_subjects

_EMPTY_LIBRARY = b"!<arch>\n"


def require_features(runner: Runner, target: Target, folder: Path) -> None:
    """Raises CannotRunError if the CPU says that it lacks what the target needs."""
    if not (query := FAMILIES[target.architecture].query(target)):
        return
    answers: list[int | None] = [None] * len(query.questions)

    def trials(number: int) -> Iterator[Trial]:
        def take_answer(report: Report, _: Sequence[int]) -> None:
            answers[number] = report.calls[0].result

        call = DriverCall(0, query.questions[number])
        yield Trial("a question for the CPU", Case((), (call,), work=0), take_answer)

    # A fault ends a subject, and is an answer too. So each question is a subject of its own.
    subjects = [Subject(str(number), partial(trials, number)) for number in range(len(answers))]
    oldest = probe.resolve("oldest", f"{target.architecture}-unknown-linux-gnu")
    driver = Driver(oldest, folder / "driver", [QUERY_SYMBOL], [], [], query.source)
    folder.mkdir()
    link_driver(driver, _EMPTY_LIBRARY)
    for verdict in run_subjects(runner, driver, subjects).values():
        if verdict.status is Status.NOT_RUN:
            raise CannotRunError(verdict.explanation)
    if lacking := query.lacking(answers):
        raise CannotRunError(f"the CPU behind the command lacks {name_features(lacking)}")

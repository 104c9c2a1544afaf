"""Runs a library at other vector lengths than the shortest, at which it has had all its trials.

Code for RVV, or for SVE at 128 bits, claims to be right at every longer length. Code for SVE at one
length claims to refuse all others. Only QEMU can be given any length.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

from orchestrator.manifest import Manifest, Status, Verification
from orchestrator.target.variants import name_symbol
from orchestrator.verify.cases.trial import Subject, Trial
from orchestrator.verify.driver.protocol import Case, DriverCall, Report
from orchestrator.verify.execution import Verdicts, run_linked
from orchestrator.verify.link.parts import Driver
from orchestrator.verify.runners.base import Runner
from orchestrator.verify.runners.choice import RunnerChoice
from orchestrator.verify.runners.cpus import FAMILIES
from orchestrator.verify.runners.cpus.model import OtherCpu
from orchestrator.verify.runners.registry import candidates
from orchestrator.verify.variants import answer_in, runner_to_repeat_on

_TRIALS_IN_BETWEEN = 2
"""For each function, at the lengths between the shortest and the longest."""
_TRAPPED = "ran into a trap"
_SPARE_STACK_BYTES = 1 << 16
_ONE_LENGTH = "run at one vector length only"


def run_at_other_lengths(
    manifest: Manifest,
    choice: RunnerChoice,
    driver: Driver,
    subjects: Sequence[Subject],
    verdicts: Verdicts,
) -> Verdicts:
    """`verdicts` are from the first run. Returns the worst of each subject's."""
    family = FAMILIES[driver.target.architecture]
    longer, wrong = family.longer_vectors(driver.target), family.wrong_vectors(driver.target)
    first_runner = next((each.runner for each in verdicts.values() if each.runner), None)
    for cpu in (*reversed(longer), *wrong):
        if not first_runner or any(each.status is Status.FAILED for each in verdicts.values()):
            break
        if not (emulator := runner_to_repeat_on(cpu.target, first_runner, choice)):
            return {symbol: _with_note(each, _ONE_LENGTH) for symbol, each in verdicts.items()}
        # The driver suits every length, so it is not linked again.
        runners, moved = candidates(emulator), replace(driver, target=cpu.target)
        if cpu in wrong:
            again = _try_refusal(manifest, runners, moved, subjects)
        else:
            count = None if cpu == longer[-1] else _TRIALS_IN_BETWEEN
            again = run_linked(runners, moved, [_shortened(each, count) for each in subjects])
        verdicts = {s: _worse(first, again.get(s, first), cpu) for s, first in verdicts.items()}
    return verdicts


def _shortened(subject: Subject, count: int | None) -> Subject:
    """With a count, its first trials, which are too few for a digest. Else all that it needs."""

    def trials() -> Iterator[Trial]:
        if count is None:
            return filter(lambda trial: not trial.is_spare, subject.trials())
        return map(partial(replace, output_bytes=None), islice(subject.trials(), count))

    # What the trials leave unchecked is in the first run's verdict already.
    return replace(subject, trials=trials, gap=lambda: None)


def _try_refusal(
    manifest: Manifest, runners: Sequence[Runner], driver: Driver, subjects: Sequence[Subject]
) -> Verdicts:
    """The library must name no variant, and each of its public functions must trap."""
    # Longer vectors may enlarge a frame, which a function sets up before it tests their length.
    stack_bytes = _SPARE_STACK_BYTES + 2 * max(e.stack_bytes for e in manifest.functions)
    [asking] = (each for each in subjects if each.symbol == name_symbol(manifest.recipe_name))

    def wrong_name(report: Report, _: Sequence[int]) -> str | None:
        return f"returned {name!r}, expected NULL" if (name := answer_in(report)) else None

    def ask() -> Iterator[Trial]:
        return (replace(trial, wrong_answer=wrong_name) for trial in asking.trials())

    def call(entry: str) -> Iterator[Trial]:
        null_pointers = DriverCall(driver.symbols.index(entry), (0,) * 8)
        case = Case((), (null_pointers,), work=0, stack_bytes=stack_bytes)
        yield Trial("with null pointers", case, lambda *_: "returned")

    owners = {entry: each.symbol for each in subjects for entry in each.entries}
    calls = [Subject(entry, partial(call, entry)) for entry in owners]
    found = run_linked(runners, driver, [replace(asking, trials=ask), *calls])
    verdicts = {asking.symbol: found[asking.symbol]}
    for entry, owner in owners.items():
        verdict = found[entry]
        if verdict.status is Status.NOT_RUN:
            verdicts.setdefault(owner, verdict)
        elif not verdict.explanation.startswith(_TRAPPED):
            reason = f"{entry} must trap, but {verdict.reason}"
            verdicts[owner] = verdict.model_copy(update={"reason": reason})
    return verdicts


def _worse(first: Verification, again: Verification, cpu: OtherCpu) -> Verification:
    if again is first:
        return first
    digests = {first.output_digest, again.output_digest} - {None}
    if len(digests) > 1:
        reason = f"is bit_exact, but gives other bits with {cpu.description}"
        return Verification(status=Status.FAILED, runner=again.runner, reason=reason)
    if again.status is Status.PASSED:
        return first
    return again.model_copy(update={"reason": f"with {cpu.description}, {again.reason}"})


def _with_note(verdict: Verification, note: str) -> Verification:
    return verdict.model_copy(update={"note": "; ".join(filter(None, (verdict.note, note)))})

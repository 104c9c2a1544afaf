"""Verifies a library that has several CPU variants, always through its public functions.

First comes the *dispatch run*, in which the library picks a variant by itself as it would in a
user's program. This checks that it picks the best one, and that the arguments of the first call
survive the CPU detection. Then each variant gets all its trials, on a runner that has its
instructions. For those runs the driver forces the choice, and checks afterwards that the public
functions jumped to that variant's code.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from orchestrator.codegen.formats import format_of
from orchestrator.manifest import Manifest, Status, Verification
from orchestrator.target.feature_tests import best_variant
from orchestrator.target.model import Architecture, Target
from orchestrator.target.variants import choice_symbol, name_symbol, pointer_symbol, variant_symbol
from orchestrator.verify.cases.trial import Subject, Trial
from orchestrator.verify.driver.protocol import Case, DriverBuffer, DriverCall, Report
from orchestrator.verify.link.parts import Driver
from orchestrator.verify.runners.base import CannotRunError
from orchestrator.verify.runners.bochs.models import bochs_features, needs_bochs
from orchestrator.verify.runners.bochs.runner import BochsRunner
from orchestrator.verify.runners.choice import AUTO, RunnerChoice
from orchestrator.verify.runners.cpus import FAMILIES
from orchestrator.verify.runners.docker.runner import DockerRunner
from orchestrator.verify.runners.embedded.runner import EmbeddedRunner, unicorn_x86_features
from orchestrator.verify.runners.native import NativeRunner, present_features, runs_natively
from orchestrator.verify.runners.qemu import QemuRunner
from orchestrator.verify.runners.registry import candidates

_MODELLING_RUNNERS = (QemuRunner.name, BochsRunner.name, DockerRunner.name)
"""These give each target the weakest CPU that runs it."""
_ASK = "__orch_ask_variant"
_JUMPS = "__orch_jumps_to_variant"
_SOURCE = """
extern int choice __asm__("{prefix}{choice}");
const char *name(void) __asm__("{prefix}{name}");
void {ask}(__SIZE_TYPE__ number, char *copy, __SIZE_TYPE__ size) {{
    if ({has_choice} && number) choice = number;
    for (const char *at = name(); at && *at && size--;) *copy++ = *at++;
}}
"""
_JUMPS_SOURCE = """
__SIZE_TYPE__ {jumps}(__SIZE_TYPE__ entry) {{
{tests}    return 0;
}}
"""
_JUMP_TEST = """
    extern void (*pointer{number})(void) __asm__("{pointer}");
    extern void code{number}(void) __asm__("{code}") __attribute__((visibility("hidden")));
    if (entry == {number}) return pointer{number} == code{number};
"""


@dataclass
class VariantQuery:
    """Extends the driver so that it asks the library for its variant, or forces one."""

    recipe_name: str
    names: Sequence[str]
    """The names of all variants, in the library's order. Without variants, the target's own."""
    forced: str | None = None
    """The variant to force. None leaves the choice to the library."""
    answer: str | None = None
    """The name that the library gave, once the driver has run."""

    def extend(self, driver: Driver, subjects: Sequence[Subject]) -> tuple[Driver, list[Subject]]:
        prefix = format_of(driver.target.triple).symbol_prefix
        has_choice = len(self.names) > 1
        source = _SOURCE.format(
            has_choice=int(has_choice),
            prefix=prefix,
            choice=choice_symbol(self.recipe_name),
            name=name_symbol(self.recipe_name),
            ask=_ASK,
        )
        asking = Subject(name_symbol(self.recipe_name), partial(self._trials, len(driver.symbols)))
        driver = replace(driver, symbols=[*driver.symbols, _ASK], more_source=source)
        if not has_choice:
            return driver, [*subjects, asking]
        if self.forced:
            driver, subjects = _with_jump_checks(driver, subjects, self.forced)
            return driver, [asking, *subjects]
        # Ask last, so that the CPU detection happens during a kernel's first call.
        return driver, [*(replace(s, trials=_first_of(s)) for s in subjects), asking]

    def _trials(self, function: int) -> Iterator[Trial]:
        allowed = [self.forced] if self.forced else self.names

        def wrong_answer(report: Report, _: Sequence[int]) -> str | None:
            self.answer = answer_in(report)
            if self.answer in allowed:
                return None
            return f"returned {self.answer!r}, expected {' or '.join(allowed)}"

        number = self.names.index(self.forced) + 1 if self.forced else 0
        size = max(map(len, self.names)) + 1
        copy = DriverBuffer("name", bytes(size), b"\xff", 0)
        case = Case(
            (copy,), (DriverCall(function, (number, copy.name, size)),), size, is_setup=True
        )
        yield Trial("asked for its variant", case, wrong_answer)


def answer_in(report: Report) -> str:
    """The name that the library gave in a `VariantQuery`'s trial. Empty for NULL."""
    return report.contents["name"].rstrip(b"\0").decode(errors="replace")


def _with_jump_checks(
    driver: Driver, subjects: Sequence[Subject], variant: str
) -> tuple[Driver, list[Subject]]:
    """Adds a last trial to each subject, which checks that its functions jump to `variant`.

    Right answers alone do not show whose code ran, since one CPU may be able to run every variant.
    """
    prefix, numbers = format_of(driver.target.triple).symbol_prefix, list(driver.symbols)
    tests = "".join(
        _JUMP_TEST.format(
            number=numbers.index(entry),
            pointer=prefix + pointer_symbol(entry),
            code=prefix + variant_symbol(each.symbol, variant) + entry.removeprefix(each.symbol),
        )
        for each in subjects
        for entry in each.entries
    )

    def trials(subject: Subject) -> Iterator[Trial]:
        def wrong_answer(report: Report, _: Sequence[int]) -> str | None:
            is_right = all(call.result for call in report.calls)
            return None if is_right else f"ran other code than that of {variant}"

        yield from subject.trials()
        # `_JUMPS` is appended to the driver's functions below, so its number is `len(numbers)`.
        calls = tuple(DriverCall(len(numbers), (numbers.index(e),)) for e in subject.entries)
        if calls:
            yield Trial("with that variant chosen", Case((), calls, work=0), wrong_answer)

    source = driver.more_source + _JUMPS_SOURCE.format(jumps=_JUMPS, tests=tests)
    followed = [replace(each, trials=partial(trials, each)) for each in subjects]
    return replace(driver, symbols=[*numbers, _JUMPS], more_source=source), followed


def check_dispatch(
    run: Manifest, target: Target, answer: str | None, variants: Sequence[Target]
) -> Manifest:
    """Fails the dispatch run if the library did not pick the best variant for the CPU.

    `run` took place on the CPU that its runner uses for `target`. `answer` is the library's pick.
    """
    present = _features(run.verification.runner, target)
    if present is None:
        return run
    if not (best := best_variant(variants, present)):
        reason = f"the {run.verification.runner} runner hides the CPU's features from the library"
        return run.judged(Verification(status=Status.NOT_RUN, reason=reason), {})
    if answer == best.name or answer not in [each.name for each in variants]:
        return run
    reason = f"it chose {answer} on a CPU that calls for {best.name}"
    wrong = {"status": Status.FAILED, "reason": reason}
    return run.refuted(run.verification.model_copy(update=wrong))


def emulated_cpus(
    runner: str | None, choice: RunnerChoice, variants: Sequence[Target]
) -> Iterator[tuple[Target, RunnerChoice]]:
    """The CPUs on which an emulator can repeat the dispatch run, and the runner for that.

    They are each variant's weakest, and those whose vector length no variant has. `runner` made the
    first dispatch run. If that chose its CPU too, it has covered the last variant's CPU.
    """
    own = variants[:-1] if runner in _MODELLING_RUNNERS else variants
    unlisted = FAMILIES[variants[0].architecture].unlisted_vectors(variants)
    for cpu in (*own, *(each.target for each in unlisted)):
        if emulator := runner_to_repeat_on(cpu, runner, choice):
            yield cpu, emulator


def runner_to_repeat_on(
    cpu: Target, runner: str | None, choice: RunnerChoice
) -> RunnerChoice | None:
    """What can repeat on this CPU a run that `runner` made, if the user's flags allow anything."""
    names = [runner] if runner in _MODELLING_RUNNERS else []
    if choice.runner == AUTO and not choice.command:
        names.append(QemuRunner.name)
        # Bochs is slow to start, so it only stands in for a CPU that this machine is not.
        if not runs_natively(cpu):
            names.append(BochsRunner.name)
    for name in dict.fromkeys(names):
        emulator = RunnerChoice(name, choice.image if name == DockerRunner.name else None)
        with suppress(CannotRunError):
            candidates(emulator)[0].check(cpu)
            return emulator
    return None


def best_on(runner: str, cpu: Target, variants: Sequence[Target]) -> Target | None:
    """The right variant for the CPU that an emulator uses for `cpu`, if any suits it."""
    return best_variant(variants, _features(runner, cpu) or frozenset())


def _features(runner: str | None, target: Target) -> frozenset[str] | None:
    """What a library can see of the CPU that the runner uses for the target. None if that is
    unknown, as with --run-with."""
    if runner == NativeRunner.name:
        return present_features()
    if runner == EmbeddedRunner.name:
        # On AArch64 a library first asks for the kernel's version, and unicorn has no kernel.
        is_x86 = target.architecture is Architecture.X86_64
        return unicorn_x86_features(target) if is_x86 else frozenset()
    if runner == BochsRunner.name or (runner == DockerRunner.name and needs_bochs(target)):
        return bochs_features(target)
    if runner in _MODELLING_RUNNERS:
        return FAMILIES[target.architecture].qemu_features(target)
    return None


def combine_variants(dispatched: Manifest, variants: Sequence[Manifest]) -> Manifest:
    """Gives the build and each function the worst of its verdicts over all the runs."""
    labels, runs = [*(each.target.name for each in variants), "dispatch"], [*variants, dispatched]
    by_symbol = {
        same[0].symbol: _worst(labels, [each.verification for each in same])
        for same in zip(*(run.functions for run in runs), strict=True)
    }
    overall = _worst(labels, [run.verification for run in runs])
    failures = [(s, each) for s, each in by_symbol.items() if each.status is Status.FAILED]
    if failures and overall.status is not Status.FAILED:
        symbol, verdict = failures[0]
        overall = verdict.model_copy(update={"reason": f"{symbol}: {verdict.reason}"})
    return dispatched.judged(overall, by_symbol).with_variants(variants)


def _worst(labels: Sequence[str], verdicts: Sequence[Verification]) -> Verification:
    """Combines one verdict for each variant with that of the dispatch run, which comes last.

    The variants' `bit_exact` digests must agree. The dispatch run has too few trials for a digest.
    """
    *variants, dispatched = verdicts
    by_digest = defaultdict(list)
    for label, verdict in zip(labels, variants, strict=False):
        if verdict.output_digest:
            by_digest[verdict.output_digest].append(label)
    if len(by_digest) > 1 and all(each.status is not Status.FAILED for each in verdicts):
        sides = " than on ".join(", ".join(each) for each in by_digest.values())
        reason = f"is bit_exact, but gives other bits on {sides}"
        return Verification(status=Status.FAILED, runner=dispatched.runner, reason=reason)
    for status in (Status.FAILED, Status.NOT_RUN):
        sharing = defaultdict(list)
        for label, verdict in zip(labels, verdicts, strict=True):
            if verdict.status is status:
                sharing[verdict.reason].append(label)
        if sharing:
            reason = "; ".join(f"{', '.join(names)}: {text}" for text, names in sharing.items())
            first = next(each for each in verdicts if each.status is status)
            return first.model_copy(update={"reason": reason, "output_digest": None})
    return dispatched.model_copy(update={"output_digest": next(iter(by_digest), None)})


def _first_of(subject: Subject) -> Callable[[], Iterator[Trial]]:
    return lambda: islice(subject.trials(), 1)

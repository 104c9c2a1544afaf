"""Whether a library that is left to itself chooses the right variant."""

from collections.abc import Iterator, Sequence

from orchestrator.manifest import Manifest, Status
from orchestrator.target.cpuid import tested_features
from orchestrator.target.model import Target
from orchestrator.verify.runners.base import CannotRunError
from orchestrator.verify.runners.choice import AUTO, RunnerChoice
from orchestrator.verify.runners.docker.runner import DockerRunner
from orchestrator.verify.runners.embedded.runner import EmbeddedRunner, unicorn_x86_features
from orchestrator.verify.runners.native import NativeRunner, native_variant
from orchestrator.verify.runners.qemu import QemuRunner
from orchestrator.verify.runners.registry import candidates

_QEMU_RUNNERS = (QemuRunner.name, DockerRunner.name)


def judge_choice(
    run: Manifest, target: Target, answer: str | None, variants: Sequence[Target]
) -> Manifest:
    """`run` was on its runner's CPU for `target`, where the library named `answer`."""
    best = _best(run.verification.runner, target, variants)
    if not best or answer == best.name or answer not in [each.name for each in variants]:
        return run
    reason = f"it chose {answer} on a CPU that calls for {best.name}"
    wrong = {"status": Status.FAILED, "reason": reason}
    return run.refuted(run.verification.model_copy(update=wrong))


def other_cpus(
    runner: str | None, choice: RunnerChoice, variants: Sequence[Target]
) -> Iterator[tuple[Target, RunnerChoice]]:
    """The variants whose weakest CPU QEMU has, but for one on which `runner` has already run."""
    if runner in _QEMU_RUNNERS:
        choice, variants = RunnerChoice(runner, choice.image), variants[:-1]
    elif choice.runner == AUTO and not choice.command:
        choice = RunnerChoice(QemuRunner.name)
    else:
        return
    for each in variants:
        try:
            candidates(choice)[0].check(each)
        except CannotRunError:
            continue
        yield each, choice


def _best(runner: str | None, target: Target, variants: Sequence[Target]) -> Target | None:
    """None where the CPU is not known, as behind a user's command."""
    if runner == NativeRunner.name:
        return native_variant(variants)
    if runner == EmbeddedRunner.name:
        present = unicorn_x86_features(target)
    elif runner in _QEMU_RUNNERS:
        present = tested_features(target)
    else:
        return None
    return next((each for each in variants if tested_features(each) <= present), None)

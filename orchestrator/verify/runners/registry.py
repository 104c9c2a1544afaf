"""The runners, in the order in which `auto` tries them."""

from orchestrator.target.model import Target
from orchestrator.verify.runners.base import CannotRunError, Runner
from orchestrator.verify.runners.bochs.runner import BochsRunner
from orchestrator.verify.runners.choice import AUTO, RunnerChoice
from orchestrator.verify.runners.command import CommandRunner
from orchestrator.verify.runners.docker.runner import DockerRunner
from orchestrator.verify.runners.embedded.runner import EmbeddedRunner
from orchestrator.verify.runners.native import NativeRunner
from orchestrator.verify.runners.qemu import QemuRunner


def candidates(choice: RunnerChoice) -> list[Runner]:
    """The runners to try, given the user's flags."""
    if choice.command:
        return [CommandRunner(choice.command)]
    every: list[Runner] = [
        NativeRunner(),
        QemuRunner(),
        EmbeddedRunner(),
        BochsRunner(),
        DockerRunner(choice.image),
    ]
    return [runner for runner in every if choice.runner in (AUTO, runner.name)]


def obstacles(target: Target) -> dict[str, CannotRunError]:
    """Maps each runner that cannot execute the target's code here to the reason."""
    found = {}
    for runner in candidates(RunnerChoice()):
        try:
            runner.check(target)
        except CannotRunError as error:
            found[runner.name] = error
    return found

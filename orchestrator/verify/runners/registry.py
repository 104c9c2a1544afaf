"""The runners, in the order in which `auto` tries them."""

from orchestrator.verify.choice import AUTO, RunnerChoice
from orchestrator.verify.runners.base import Runner
from orchestrator.verify.runners.native import NativeRunner
from orchestrator.verify.runners.qemu import QemuRunner


def candidates(choice: RunnerChoice) -> list[Runner]:
    runners: list[Runner] = [NativeRunner(), QemuRunner()]
    return [runner for runner in runners if choice.runner in (AUTO, runner.name)]

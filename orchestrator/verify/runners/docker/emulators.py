"""Which of the image's emulators runs a target."""

from collections.abc import Callable
from typing import NamedTuple

from orchestrator.target.model import Target
from orchestrator.verify.runners.base import EMULATED_WORK_PER_SECOND, CannotRunError, Job
from orchestrator.verify.runners.bochs import machine as bochs
from orchestrator.verify.runners.bochs.models import bochs_model, needs_bochs
from orchestrator.verify.runners.embedded.container import PYTHON, unicorn_launch
from orchestrator.verify.runners.embedded.runner import EmbeddedRunner, unicorn_cpu
from orchestrator.verify.runners.launch import Launch
from orchestrator.verify.runners.qemu import qemu_launch, qemu_program


class Emulator(NamedTuple):
    program: str
    launch: Callable[[Job], Launch]
    least_work_per_second: float = EMULATED_WORK_PER_SECOND


def emulator_for(target: Target) -> Emulator:
    """QEMU wherever it can. Raises CannotRunError if no emulator can."""
    if needs_bochs(target):
        bochs_model(target)
        return Emulator(bochs.PROGRAM, bochs.bochs_launch)
    try:
        return Emulator(qemu_program(target), qemu_launch)
    except CannotRunError:
        if not target.is_microcontroller:
            raise
    unicorn_cpu(target)
    return Emulator(PYTHON, unicorn_launch, EmbeddedRunner.least_work_per_second)

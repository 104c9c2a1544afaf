"""The bochs runner."""

import subprocess

from orchestrator.target.model import Target
from orchestrator.verify.host import HostSystem, this_system
from orchestrator.verify.runners.base import (
    EMULATED_WORK_PER_SECOND,
    CannotRunError,
    Job,
    NotInstalledError,
    UnavailableError,
)
from orchestrator.verify.runners.bochs.machine import PROGRAM, bochs_launch
from orchestrator.verify.runners.bochs.models import bochs_model
from orchestrator.verify.runners.launch import SECONDS_TO_ANSWER, find_program
from orchestrator.verify.runners.process import last_line, run_launch


class BochsRunner:
    name = "bochs"
    note = None
    least_work_per_second = EMULATED_WORK_PER_SECOND

    def check(self, target: Target) -> None:
        model = bochs_model(target)
        if this_system() is not HostSystem.LINUX:
            raise CannotRunError("it needs Linux; here the docker runner provides Bochs")
        if not (program := find_program(PROGRAM)):
            raise NotInstalledError(f"{PROGRAM} is not on the PATH; install bochs and bochs-term")
        _require_settings(program, model)

    def run(self, job: Job) -> str:
        return run_launch(bochs_launch(job), job)


def _require_settings(program: str, model: str) -> None:
    """Bochs stops at the first setting that it rejects, so the last one keeps it from starting."""
    command = (program, "-q", "-n", "display_library: term", f"cpu: model={model}", "accepted: 1")
    try:
        complaints = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=SECONDS_TO_ANSWER
        ).stderr
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UnavailableError(f"{program} does not work; install bochs again") from error
    if b"display library 'term' not available" in complaints:
        raise UnavailableError("this Bochs has no text display; install bochs-term")
    if b"wrong value for parameter 'model'" in complaints:
        raise NotInstalledError(f"this Bochs has no {model}; install 2.7 or later")
    if b"directive 'accepted' not understood" not in complaints:
        raise UnavailableError(f"{program} does not work ({last_line(complaints)})")

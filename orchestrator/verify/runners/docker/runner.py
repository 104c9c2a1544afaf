"""The docker runner.

It is apart from engine.py so that the Docker SDK is imported only when this runner is tried.
"""

import logging
from dataclasses import dataclass

from orchestrator.target.model import Target
from orchestrator.verify.runners.base import EMULATED_WORK_PER_SECOND, Job
from orchestrator.verify.runners.docker.emulators import emulator_for

_log = logging.getLogger(__name__)


@dataclass
class DockerRunner:
    image: str | None
    name: str = "docker"
    note: str | None = None
    """The engine's warnings in the last run."""
    least_work_per_second: float = EMULATED_WORK_PER_SECOND
    """That of the emulator for the target that was last checked."""

    def check(self, target: Target) -> None:
        self.least_work_per_second = emulator_for(target).least_work_per_second
        from orchestrator.verify.runners.docker import engine

        engine.check(self.image)

    def run(self, job: Job) -> str:
        from orchestrator.verify.runners.docker import engine

        launch = emulator_for(job.target).launch(job)
        exit_message, warnings = engine.run(launch, job, self.image)
        self.note = f"the Docker engine warns: {' '.join(warnings)}" if warnings else None
        if self.note:
            _log.warning("%s", self.note)
        return exit_message

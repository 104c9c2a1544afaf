"""Runs the driver under QEMU in a container. The SDK is imported only if it comes to that."""

from dataclasses import dataclass

from orchestrator.target.model import Target
from orchestrator.verify.runners.base import EMULATED_WORK_PER_SECOND, Job
from orchestrator.verify.runners.cpus import qemu_cpu


@dataclass
class DockerRunner:
    image: str | None
    name: str = "docker"
    note: None = None
    least_work_per_second: float = EMULATED_WORK_PER_SECOND

    def check(self, target: Target) -> None:
        qemu_cpu(target)
        from orchestrator.verify.runners import engine

        engine.check(self.image)

    def run(self, job: Job) -> str:
        from orchestrator.verify.runners import engine

        return engine.run(job, self.image)

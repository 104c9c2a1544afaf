"""Runs the driver through the command that the user gave with `--run-with`."""

from dataclasses import dataclass
from pathlib import Path

from orchestrator.target.model import Architecture, Target
from orchestrator.verify.runners.alignment import must_fault_if_unaligned
from orchestrator.verify.runners.base import EMULATED_WORK_PER_SECOND, CannotRunError, Job
from orchestrator.verify.runners.process import run_process

RUN_WITH = "run-with"


@dataclass
class CommandRunner:
    command: tuple[str, ...]
    name: str = RUN_WITH
    least_work_per_second: float = EMULATED_WORK_PER_SECOND / 4

    @property
    def note(self) -> str:
        """Names only the program, because its folder and its arguments may be private."""
        return f"run through {Path(self.command[0]).name}"

    def check(self, target: Target) -> None:
        if target.architecture is Architecture.WASM32:
            raise CannotRunError("WebAssembly has no Linux driver; leave --run-with out")
        if must_fault_if_unaligned(target):
            raise CannotRunError(
                "a Linux program does not fault on an unaligned access as this chip does; "
                "leave --run-with out"
            )

    def run(self, job: Job) -> str:
        # Run in the current folder, so that relative paths in the command work.
        stderr = run_process([*self.command, job.driver], job, folder=Path())
        for path in (self.command[0], job.driver):
            stderr = stderr.replace(str(path), Path(path).name)
        return stderr

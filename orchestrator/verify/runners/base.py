"""The protocol that every runner implements, and the errors that it may raise."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from orchestrator.errors import HostError
from orchestrator.target.model import Target

EMULATED_WORK_PER_SECOND = 1e6
INVALID_MODULE = "the library is not valid WebAssembly for its target"


class CannotRunError(HostError):
    """The runner cannot execute this build here. The message says what to install or change."""


class NotInstalledError(CannotRunError):
    """The runner could execute it once an emulator, or a newer one, is installed."""


class UnavailableError(CannotRunError):
    """A failure that may be temporary, such as a Docker engine that is not running."""


@dataclass(frozen=True)
class Job:
    """One run of the driver, which reads the file `cases` and writes the file `results`."""

    target: Target
    driver: Path
    cases: Path
    results: Path
    deadline_seconds: float
    case_bytes: int
    """The memory that the largest case's buffers take."""


class Runner(Protocol):
    name: str
    least_work_per_second: float
    """A very low estimate of its multiply-adds a second, which sets the time limit for a hang."""

    @property
    def note(self) -> str | None:
        """A remark for the manifest, if the runner's name does not say enough."""

    def check(self, target: Target) -> None:
        """Raises CannotRunError unless this runner can execute the target's code here."""

    def run(self, job: Job) -> str:
        """Executes the driver. Returns its exit message, which explains results that end early."""

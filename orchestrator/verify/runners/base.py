"""What a runner is."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from orchestrator.errors import HostError
from orchestrator.target.model import Target

EMULATED_WORK_PER_SECOND = 1e6
INVALID_MODULE = "the library is not valid WebAssembly for its target"


class CannotRunError(HostError):
    """No fault of the build's. The message says what is missing, and how to get it."""


class UnavailableError(CannotRunError):
    """The runner may do better the next time, with nothing new installed."""


@dataclass(frozen=True)
class Job:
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
    """Multiply-adds; far below the truth, for it only tells slow code from a hang."""

    @property
    def note(self) -> str | None:
        """For the manifest, where the name does not say what ran the code."""

    def check(self, target: Target) -> None:
        """Raises CannotRunError unless this runner can execute the target's code here."""

    def run(self, job: Job) -> str:
        """Executes the driver. Returns how it ended, to explain results that stop early."""

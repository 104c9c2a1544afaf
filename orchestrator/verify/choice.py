"""Which runner the user asked for."""

from dataclasses import dataclass

AUTO = "auto"


@dataclass(frozen=True)
class RunnerChoice:
    runner: str = AUTO
    image: str | None = None
    """For the docker runner, in place of the image that orch makes."""

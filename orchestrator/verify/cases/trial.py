"""The units of testing: a trial, and the subject that it tests."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from orchestrator.verify.driver.protocol import Case, Report


@dataclass(frozen=True)
class Trial:
    """A case for the driver, with the function that judges its result."""

    description: str
    case: Case
    wrong_answer: Callable[[Report, Sequence[int]], str | None]
    """Describes what is wrong with the result, or returns None.

    It takes the report and the address of each function, and is called only if all calls returned.
    """
    output_bytes: Callable[[Report], bytes] | None = None
    """The output to add to the `bit_exact` digest. Only for trials that all targets share."""
    is_spare: bool = False
    """The verdict does not need it, so a slow runner may leave it out."""


@dataclass(frozen=True)
class Subject:
    """What gets a verdict: a kernel, a program or a lookup function."""

    symbol: str
    trials: Callable[[], Iterator[Trial]]
    """Gives the same trials each time, so that only one need be in memory."""
    gap: Callable[[], str | None] = lambda: None
    """What the trials have left unchecked. With a gap, passing them all gives `not_run`."""
    entries: Sequence[str] = ()
    """The public functions that the trials call, if each variant has its own code for them."""
    fault: str | None = None
    """A reason to fail it without any trial, such as a damaged reference."""
    output_digest: str | None = None
    """Its `bit_exact` digest, if the trials that give it ran earlier and are left out now."""

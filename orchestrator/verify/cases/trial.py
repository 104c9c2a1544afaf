"""A case for the driver, together with the means to judge its answer."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from orchestrator.verify.driver.protocol import Case, Report


@dataclass(frozen=True)
class Trial:
    description: str
    case: Case
    wrong_answer: Callable[[Report, Sequence[int]], str | None]
    """Given the report of calls that all returned, and the address of each function."""
    output_bytes: Callable[[Report], bytes] | None = None
    """What the answer adds to the digest. Only a trial that is the same for all targets has it."""


@dataclass(frozen=True)
class Subject:
    """What gets a verdict: a kernel, a program or a lookup function."""

    symbol: str
    trials: Callable[[], Iterator[Trial]]
    """Gives the same trials each time, so that only one need be in memory."""
    gap: str | None = None
    """What the trials cannot show. With one, passing them all does not earn `passed`."""
    entries: Sequence[str] = ()
    """The functions that the trials call, of which each variant has its own."""
    fault: str | None = None
    """What fails it before any trial, such as a damaged reference."""

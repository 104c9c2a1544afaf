"""Mistakes with their places, gathered so that a user sees them all at once."""

from dataclasses import dataclass
from pathlib import Path

from orchestrator.errors import UsageError
from orchestrator.fields import abridged

MAX_PROBLEMS = 100
_LONGEST_LINE = 1 << 16
"""Only a contrived file reaches this. A message that lists all of ONNX's ops is much shorter."""


@dataclass(frozen=True)
class Problem:
    path: Path
    line: int
    key: str
    """Such as `kernels.mm.dtype`; empty for the file as a whole."""
    message: str
    suggestion: str

    @property
    def explanation(self) -> str:
        statement = ": ".join(_one_line(part) for part in (self.key, self.message) if part)
        return f"{statement}\n    hint: {_one_line(self.suggestion)}"

    def __str__(self) -> str:
        place = _one_line(f"{self.path}:{self.line}")
        return f"{place}: {self.explanation}"


class SourceError(UsageError):
    """Recipes or target files are wrong."""

    def __init__(self, problems: tuple[Problem, ...]) -> None:
        super().__init__(problems)
        self.problems = problems

    def __str__(self) -> str:
        count = len(self.problems)
        lines = [str(problem) for problem in self.problems]
        if count >= MAX_PROBLEMS:
            lines.insert(0, f"stopped at {count} mistakes")
        elif count > 1:
            lines.insert(0, f"{count} mistakes")
        return "\n".join(lines)


class Problems:
    def __init__(self) -> None:
        self._found: dict[Problem, None] = {}
        self._notes: dict[Path, list[str]] = {}

    def add(self, problem: Problem) -> None:
        """Raises a SourceError at MAX_PROBLEMS: nobody reads more, and hints are slow to
        compute."""
        self._found[problem] = None
        if len(self._found) >= MAX_PROBLEMS:
            self.raise_if_any()

    @property
    def count(self) -> int:
        return len(self._found)

    def add_note(self, path: Path, text: str) -> None:
        """Records a message that is not a mistake, such as that weights were converted."""
        self._notes.setdefault(path, []).append(_one_line(text))

    def notes_on(self, path: Path) -> tuple[str, ...]:
        return tuple(self._notes.get(path, ()))

    def raise_if_any(self) -> None:
        if self._found:
            raise SourceError(tuple(sorted(self._found, key=lambda p: (p.path, p.line))))


def _one_line(text: str) -> str:
    """Shortens a user's text and escapes its newlines and terminal control codes."""
    text = " ".join(map(abridged, text.split(" ")))
    if len(text) > _LONGEST_LINE:
        text = f"{text[:_LONGEST_LINE]} ... and {len(text) - _LONGEST_LINE} more characters"
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)

"""The two streams: data goes to stdout, progress and messages to stderr."""

import re
import sys

from rich.console import Console
from rich.text import Text

from orchestrator.report.actions import annotation, defused, is_under_actions
from orchestrator.source.problems import SourceError

stdout = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
stderr = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)

# With those that end a line in Unicode, or turn the direction of the text after them.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def _visible(text: str) -> str:
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def literal(text: str, style: str = "", console: Console = stdout) -> Text:
    """Text that shows as itself: control characters, and what the locale lacks, are escaped."""
    visible = _visible(text)
    encoding = console.encoding
    return Text(defused(visible).encode(encoding, "backslashreplace").decode(encoding), style)


def print_error(message: object) -> None:
    stderr.print(Text.assemble(("error: ", "bold red"), literal(str(message), console=stderr)))


def annotate(error: Exception) -> None:
    """Actions reads stderr too, and stdout may be on its way to a parser."""
    if is_under_actions() and isinstance(error, SourceError):
        for problem in error.problems:
            print(_visible(annotation(problem)), file=sys.stderr)


def print_warning(message: str) -> None:
    stderr.print(Text.assemble(("warning: ", "yellow"), literal(message, console=stderr)))


def print_note(message: str) -> None:
    stderr.print(Text.assemble(("note: ", "cyan"), literal(message, console=stderr)))


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"

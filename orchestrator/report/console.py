"""The two streams: data goes to stdout, progress and messages to stderr."""

import re

from rich.console import Console
from rich.text import Text

stdout = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
stderr = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


def literal(text: str, style: str = "", console: Console = stdout) -> Text:
    """Text that shows as itself: control characters, and what the locale lacks, are escaped."""
    visible = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda m: ascii(m[0])[1:-1], text)
    encoding = console.encoding
    return Text(visible.encode(encoding, "backslashreplace").decode(encoding), style)


def print_error(message: object) -> None:
    stderr.print(Text.assemble(("error: ", "bold red"), literal(str(message), console=stderr)))


def print_warning(message: str) -> None:
    stderr.print(Text.assemble(("warning: ", "yellow"), literal(message, console=stderr)))


def print_note(message: str) -> None:
    stderr.print(Text.assemble(("note: ", "cyan"), literal(message, console=stderr)))


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"

"""The two streams: data goes to stdout, progress and messages to stderr."""

import re
import sys
import textwrap

from rich.console import Console
from rich.text import Text

from orchestrator.report.actions import annotation, escape_commands, is_under_actions
from orchestrator.source.problems import SourceError

stdout = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
stderr = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)

# Control characters, and Unicode's line separators and bidirectional overrides.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def _visible(text: str) -> str:
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def literal(text: str, style: str = "", console: Console = stdout) -> Text:
    """Makes any text safe to print, by escaping control characters and what the locale lacks."""
    visible = _visible(text)
    encoding = console.encoding
    return Text(
        escape_commands(visible).encode(encoding, "backslashreplace").decode(encoding), style
    )


def paragraphs(text: str, style: str = "", console: Console = stdout) -> Text:
    """Like `literal`. On a terminal, long lines break between words, and never within a name."""
    if not console.is_terminal:
        return literal(text, style, console)
    lines = []
    for line in _visible(text).split("\n"):
        indent = " " * (len(line) - len(line.lstrip()) + 2)
        wrapper = textwrap.TextWrapper(
            console.width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
        )
        lines.append(wrapper.fill(line))
    return literal("\n".join(lines), style, console)


def print_error(message: object) -> None:
    stderr.print(Text.assemble(("error: ", "bold red"), literal(str(message), console=stderr)))


def annotate(error: Exception) -> None:
    """Under GitHub Actions, prints an annotation for each mistake in a recipe.

    They go to stderr, which Actions also reads, because stdout may be piped to a parser.
    """
    if is_under_actions() and isinstance(error, SourceError):
        for problem in error.problems:
            print(_visible(annotation(problem)), file=sys.stderr)


def print_warning(message: str) -> None:
    _print_labelled("warning:", "yellow", message)


def print_note(message: str) -> None:
    _print_labelled("note:", "cyan", message)


def _print_labelled(label: str, style: str, message: str) -> None:
    text = paragraphs(f"{label} {message}", console=stderr)
    text.stylize(style, 0, len(label))
    stderr.print(text)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"

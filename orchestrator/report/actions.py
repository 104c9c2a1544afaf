"""GitHub Actions reads workflow commands from a step's output.

This module writes orch's error annotations, and escapes any other text that looks like a command.
"""

import os
import re
from pathlib import Path

from orchestrator.source.problems import Problem

_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def is_under_actions() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def escape_commands(text: str) -> str:
    """Under Actions, escapes `::` at the start of a line, and the older `##[` anywhere."""
    if not is_under_actions():
        return text
    return re.sub(r"(?m)^([^\S\n]*)::", r"\1\\x3a:", text).replace("##[", r"##\x5b")


def escape_commands_in_json(text: str) -> str:
    """Escapes `##[` in JSON. It can only occur inside a string, so the value stays the same."""
    return text.replace("##[", r"##\u005b")


def annotation(problem: Problem) -> str:
    path = Path(os.path.realpath(problem.path))
    workspace = os.path.realpath(os.environ.get("GITHUB_WORKSPACE", ""))
    shown = path.relative_to(workspace) if path.is_relative_to(workspace) else problem.path
    file = shown.as_posix().translate(_IN_PROPERTY)
    message = escape_commands(problem.explanation).translate(_IN_MESSAGE)
    return f"::error file={file},line={problem.line}::{message}"

"""Reads a model's file, whatever its format."""

from collections.abc import Callable
from pathlib import Path

from orchestrator.fields import Mistake


def read_bytes(path: Path, kind: str, hint: str, check_size: Callable[[int], None]) -> bytes:
    """Raises a Mistake. `hint` is for a path that is no file, such as a folder."""
    try:
        if path.exists() and not path.is_file():
            raise Mistake(f"expected {kind}, but {path} is no file", hint)
        check_size(path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        message = f"expected a readable file at {path}: {error.strerror}"
        raise Mistake(message, "check the path; in a recipe, it starts from the recipe") from None

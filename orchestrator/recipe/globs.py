"""Matches names and build ids with globs. Case counts, on every platform."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from orchestrator.errors import UsageError
from orchestrator.fields import suggest


def matches(name: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)


def matching(names: Iterable[str], glob: str) -> list[str]:
    return [name for name in names if fnmatchcase(name, glob)]


def require_matches(flag: str, globs: Iterable[str], names: Sequence[str], kind: str) -> None:
    unmatched = [
        f"{flag} {glob!r} matches no {kind}; {suggest(glob, dict.fromkeys(names))}"
        for glob in globs
        if not matching(names, glob)
    ]
    if unmatched:
        raise UsageError("\n".join(unmatched))

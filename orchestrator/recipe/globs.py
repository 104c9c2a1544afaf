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
        f"{flag} {glob!r} matches no {kind}; {_hint(glob, names)}"
        for glob in globs
        if not matching(names, glob)
    ]
    if unmatched:
        raise UsageError("\n".join(unmatched))


def _hint(glob: str, names: Sequence[str]) -> str:
    """One part of a build's id, such as a target, is easily taken for the whole."""
    for whole in (f"*/{glob}/*", f"{glob}/*", f"*/{glob}"):
        if matching(names, whole):
            return f"did you mean {whole!r}?"
    return suggest(glob, dict.fromkeys(names))

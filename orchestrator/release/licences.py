"""Finds the licence files that go into every archive."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from orchestrator.errors import UsageError

_KNOWN = (
    r"(MIT|APACHE|0?BSD|[AL]?GPL|LESSER|MPL|EPL|EUPL|ISC|ZLIB|BSL|BOOST|CC0|CC-BY(-SA)?|UNLICENSE)"
    r"([-_]?v?\d(\.\d)?)?(-clause|-only|-or-later)?"
)
"""A well-known licence, perhaps with its version, as in BSD-3-Clause and GPLv2."""
_WORD = "((UN)?LICEN[CS]E|COPYING|NOTICE)"
_REUSE_FOLDER = "LICENSES"
"""Where the REUSE specification keeps one text for each licence."""
# Any other ending may be a secret's, as in LICENSE_KEY.txt and NOTICE-INTERNAL.md.
_LICENCE_TEXT = re.compile(
    rf"({_WORD}([-_.]{_KNOWN})?|{_KNOWN}[-_]{_WORD}|{_REUSE_FOLDER}/{_KNOWN})(\.(txt|md|rst))?",
    re.ASCII | re.IGNORECASE,
)
_SIMILAR = re.compile(rf"(?!\.).*({_WORD}|COPYRIGHT)", re.IGNORECASE)


class Licences(NamedTuple):
    files: dict[str, bytes]
    """The content of each, by its path in an archive."""
    warnings: Sequence[str] = ()
    similar: Sequence[str] = ()
    """Files that were left out, since their names do not prove them to be licence texts."""

    def notes(self) -> Iterator[str]:
        if self.files:
            yield f"licence files in every archive: {', '.join(self.files)}"
        if self.similar:
            yield (
                "left out of the archives, as they may not be licence texts: "
                f"{', '.join(self.similar)}; to publish one, give `--license FILE` for it "
                "and for each other licence file"
            )


def usual_licences(project: Path) -> Licences:
    """The project's files that are surely licence texts."""
    found, warnings, similar = {}, [], []
    for path in _candidates(project):
        name = path.relative_to(project).as_posix()
        if not _LICENCE_TEXT.fullmatch(name):
            similar.append(name)
        elif not path.is_file():
            warnings.append(f"{path} is not in the archives: it is a link to no file")
        elif _leads_out(path, project):
            warnings.append(f"{path} is not in the archives: {_why_refused(path)}")
        else:
            found[name] = path.read_bytes()
    return Licences(found, warnings, similar)


def named_licences(paths: Sequence[Path], project: Path) -> Licences:
    """A file of the project keeps its path in an archive, and any other goes at the top."""
    found: dict[str, bytes] = {}
    root = os.path.realpath(project)
    for path in paths:
        if not path.is_file():
            raise UsageError(f"--license {path} is not a file")
        written = Path(os.path.normpath(Path(root, path)))
        is_own = written.is_relative_to(root)
        if is_own and _leads_out(path, project):
            raise UsageError(f"--license {path}: {_why_refused(path)}")
        name = written.relative_to(root).as_posix() if is_own else written.name
        if not name.isprintable():
            raise UsageError(f"an archive cannot hold the name {name!r}; rename the file")
        content = path.read_bytes()
        if found.setdefault(name, content) != content:
            raise UsageError(f"--license names two files that would both be {name} in an archive")
    return Licences(found)


def _candidates(project: Path) -> Iterator[Path]:
    top = (path for path in project.iterdir() if _SIMILAR.match(path.name))
    listed = project.glob(f"{_REUSE_FOLDER}/[!.]*")
    return (path for path in sorted([*top, *listed]) if not path.is_dir())


def _leads_out(path: Path, project: Path) -> bool:
    """Whether a link leads out of the project, or into .git, which may hold an access token."""
    real, root = path.resolve(), project.resolve()
    return not real.is_relative_to(root) or ".git" in real.relative_to(root).parts


def _why_refused(path: Path) -> str:
    return (
        f"a link leads out of the project, to {path.resolve()}; "
        "if you mean to publish that file, give its own path to --license"
    )

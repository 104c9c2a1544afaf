"""Finds the licence files that go into every archive."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from orchestrator.errors import UsageError

_WORD = "((MIT-|UN)?LICEN[CS]E|COPYING|COPYRIGHT|NOTICE)"
_TEXT = r"(?i:\.(txt|md|markdown|rst|adoc|html))?"
# Only capitals may have more after the word, as in LICENSE-APACHE-2.0 and COPYING.LESSER. That
# leaves out license_key.txt, license.py and LICENSE.bak.
_USUAL_NAME = re.compile(rf"((?i:{_WORD})|{_WORD}([-_][A-Za-z0-9]+|\.[A-Z0-9]\w*+)+){_TEXT}", re.A)
_REUSE_FOLDER = "LICENSES"
"""Where the REUSE specification keeps one text for each licence."""


def usual_licences(project: Path) -> tuple[dict[str, bytes], list[str]]:
    """The project's licence files by their paths in an archive, and a warning for each left out."""
    found, warnings = {}, []
    for path in _with_usual_names(project):
        if not path.is_file():
            warnings.append(f"{path} is not in the archives: it is a link to no file")
        elif _leads_out(path, project):
            warnings.append(f"{path} is not in the archives: {_why_refused(path)}")
        else:
            found[path.relative_to(project).as_posix()] = path.read_bytes()
    return found, warnings


def named_licences(paths: Sequence[Path], project: Path) -> dict[str, bytes]:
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
    return found


def _with_usual_names(project: Path) -> Iterator[Path]:
    top = (path for path in project.iterdir() if _USUAL_NAME.fullmatch(path.name))
    listed = (path for path in project.glob(f"{_REUSE_FOLDER}/*.txt") if path.name.isprintable())
    return (path for path in sorted([*top, *listed]) if not path.is_dir())


def _leads_out(path: Path, project: Path) -> bool:
    """A link in a repository could otherwise publish any file of the machine, or Git's token."""
    real, root = path.resolve(), project.resolve()
    return not real.is_relative_to(root) or ".git" in real.relative_to(root).parts


def _why_refused(path: Path) -> str:
    return (
        f"a link leads out of the project, to {path.resolve()}; "
        "if you mean to publish that file, give its own path to --license"
    )

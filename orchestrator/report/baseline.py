"""Finds the builds to compare with: in folders of builds, or in the archives of a release."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from orchestrator.errors import UsageError
from orchestrator.manifest import Manifest, find_builds, grouped, id_of_folder, read_each
from orchestrator.release.index import INDEX_FILE, UNIVERSAL_TARGET, Index, IndexEntry
from orchestrator.release.kernels_file import ARCHIVE_SUFFIXES, MAX_FILE_BYTES, read_archived_build
from orchestrator.report.changes import Change, compare
from orchestrator.report.console import counted
from orchestrator.report.meaning import records_sources

_MOST_NAMED = 5


@dataclass
class Baseline:
    builds: list[Manifest] = field(default_factory=list)
    """The builds of every version that was found."""
    broken: dict[Path, str] = field(default_factory=dict)
    """What is wrong with each manifest's folder, or archive, that cannot be read."""
    foreign: list[Path] = field(default_factory=list)
    """Archives that orch did not make."""
    listed: list[IndexEntry] = field(default_factory=list)
    """What a `release.json` says was released, whether or not its archive is at hand."""
    is_whole: bool = False
    """Whether a folder was given. Single archives do not tell what else their release had."""

    def compare(
        self, current: Sequence[Manifest], broken_now: Iterable[Path]
    ) -> tuple[list[Change] | None, list[str]]:
        """The changes, and sentences that say what was and was not compared.

        A build that is unknown on one side must not show as added or removed. If none of the
        baseline could be read, the changes are None.
        """
        if not self.builds:
            return None, []
        by_recipe = grouped(self.builds, lambda build: build.recipe_name)
        versions = {
            recipe: sorted({each.version for each in builds}, key=_version_order)
            for recipe, builds in by_recipe.items()
        }
        # A folder of builds may mix versions, since each build is replaced by itself.
        earlier = {
            each.id: each
            for each in sorted(self.builds, key=lambda build: _version_order(build.version))
            if records_sources(each) or each.version == versions[each.recipe_name][-1]
        }
        lost = {id_of_folder(folder) for folder in broken_now}
        unknown = [b.id for b in current if b.id not in earlier and self._may_have_had(b, versions)]
        changes = compare(
            [build for build in earlier.values() if build.id not in lost],
            [build for build in current if build.id not in unknown],
        )
        return changes, list(self._remarks(list(earlier.values()), versions, unknown))

    def _may_have_had(self, build: Manifest, versions: dict[str, list[str]]) -> bool:
        latest = versions.get(build.recipe_name, [])[-1:]
        if any(each.id == build.id and latest in ([], [each.version]) for each in self.listed):
            return True
        start, end = f"{build.recipe_name}-", f"-{build.target_name}-{build.option_set}"
        ends = tuple(end + suffix for suffix in ARCHIVE_SUFFIXES)
        return not self.is_whole or any(
            id_of_folder(path) == build.id
            or (path.name.startswith(start) and path.name.endswith(ends))
            for path in self.broken
        )

    def _remarks(
        self, earlier: Sequence[Manifest], versions: dict[str, list[str]], unknown: Sequence[str]
    ) -> Iterator[str]:
        archived = [build for build in earlier if not records_sources(build)]
        for recipe, builds in grouped(archived, lambda build: build.recipe_name).items():
            *older, latest = versions[recipe]
            among = f", the latest of {len(older) + 1} versions" if older else ""
            yield f"Compared with {recipe} {latest}{among}, in {counted(len(builds), 'archive')}."
        if any(build.programs for build in archived):
            yield "Archives do not record a program's steps or weights, so those are not compared."
        if unknown:
            yield f"Not compared, for want of a readable baseline: {_some(unknown)}."
        if self.foreign:
            names = _some([path.name for path in self.foreign])
            yield f"Passed over, since they are not archives of one build: {names}."


def read_baseline(paths: Sequence[Path]) -> Baseline:
    baseline = Baseline()
    for path in paths:
        if path.is_dir():
            _read_folder(path, baseline)
        elif not path.exists():
            raise UsageError(f"--baseline {path} does not exist")
        elif not _is_archive(path):
            raise UsageError(f"--baseline {path} is not a folder, a .tar.gz or a .zip")
        else:
            _read_archive(path, baseline)
    if not baseline.builds and not baseline.broken:
        raise UsageError(
            f"--baseline {', '.join(map(str, paths))} has no builds, and no archive of one "
            "build from `orch package`, which holds share/NAME/kernels.json; a universal "
            "archive has no figures of its own"
        )
    return baseline


def _read_folder(folder: Path, baseline: Baseline) -> None:
    baseline.is_whole = True
    with suppress(UsageError):  # There are no builds, so it may be a release.
        builds, broken = read_each(find_builds(folder))
        baseline.builds += builds.values()
        baseline.broken |= broken
        return
    for parent, children, names in os.walk(folder):
        children[:] = sorted(name for name in children if not name.startswith("."))
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            if path.name == INDEX_FILE:
                baseline.listed += _listed_in(path)
            elif _is_archive(path):
                _read_archive(path, baseline)


def _is_archive(path: Path) -> bool:
    return path.is_file() and path.name.lower().endswith(ARCHIVE_SUFFIXES)


def _read_archive(path: Path, baseline: Baseline) -> None:
    try:
        build = read_archived_build(path)
    except UsageError as error:
        baseline.broken[path] = str(error)
        return
    if build:
        baseline.builds.append(build)
    elif f"-{UNIVERSAL_TARGET}-" not in path.name:  # Its two builds have archives of their own.
        baseline.foreign.append(path)


def _listed_in(index: Path) -> list[IndexEntry]:
    """The builds that a `release.json` lists, or none if it is another tool's file."""
    with suppress(OSError, ValidationError):
        if index.is_file() and index.stat().st_size <= MAX_FILE_BYTES:
            return Index.model_validate_json(index.read_bytes()).builds
    return []


def _version_order(version: str) -> tuple[object, ...]:
    """Numbers compare as numbers, and 1.0-rc1 < 1.0 < 1.0+build2 < 1.0.post1 < 1.0.1."""
    numbers, rest = re.split(r"^[vV]?(\d{1,100}(?:\.\d{1,100})*)?", version, maxsplit=1)[1:]
    release = [int(each) for each in (numbers or "0").split(".")]
    while release and not release[-1]:
        release.pop()
    is_final = not rest or re.match(r"\+|[._-]?post", rest) is not None
    words = [
        (len(word) if word.isdigit() else 101, word)
        for word in re.findall(r"\d+|[a-z]+", rest.lower())
    ]
    return release, is_final, words, version


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if names[_MOST_NAMED:] else ""
    return ", ".join(names[:_MOST_NAMED]) + more

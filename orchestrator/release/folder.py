"""Updates a release folder safely: whenever it holds `release.json`, the release is complete."""

import hashlib
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import ValidationError

from orchestrator import __version__
from orchestrator.errors import UsageError, naming
from orchestrator.manifest import Manifest, digest
from orchestrator.release.archive import write_archive
from orchestrator.release.contents import (
    StoredBuild,
    archive_files,
    archive_name,
    archive_stem,
    with_licences,
)
from orchestrator.release.index import (
    CHECKSUM_FILE,
    INDEX_FILE,
    Archived,
    Index,
    IndexEntry,
    UniversalEntry,
)
from orchestrator.release.universal import Universal

_JOURNAL = ".orch-journal"
"""While files are being swapped, lists each file that orch may have written, with its checksum."""
_KEPT = ".orch-kept"
"""While files are being swapped, holds the index of the archives that stay."""


def write_release(
    builds: Sequence[StoredBuild],
    out: Path,
    universals: Sequence[Universal] = (),
    licences: Mapping[str, bytes] = {},
) -> list[str]:
    """Writes an archive of each library into `out`, with the index and the checksums.

    Earlier archives of the same recipe and version are replaced, and all others are kept. Returns
    the names of the archives that were removed and not replaced.
    """
    if out.exists() and not out.is_dir():
        raise UsageError(f"--out {out} is a file; name a folder")
    with naming(out), _staging_in(out) as staging:
        staged = list(_stage_archives(builds, universals, licences, staging))
        kept = _other_releases(staged, out)
        index = _index([*kept, *staged])
        (staging / CHECKSUM_FILE).write_bytes(index.checksums())
        (staging / INDEX_FILE).write_bytes(index.dump())
        return _swap([*(each.archive for each in staged), CHECKSUM_FILE, INDEX_FILE], kept, staging)


def _index(entries: Sequence[Archived]) -> Index:
    ordered = sorted(entries, key=lambda each: (each.id, each.version))
    return Index(
        packaged_by=f"orch {__version__}",
        builds=[each for each in ordered if isinstance(each, IndexEntry)],
        universal=[each for each in ordered if isinstance(each, UniversalEntry)],
    )


def _other_releases(staged: Sequence[Archived], out: Path) -> list[Archived]:
    """The entries of other recipes and versions, if their archives are still as orch wrote them."""
    earlier = _read_index(out / INDEX_FILE) or _read_index(out / _KEPT)
    replaced = {each.release for each in staged}
    present = {path.name for path in out.iterdir() if path.is_file()}
    kept = [
        each
        for each in (earlier.archives if earlier else [])
        if each.release not in replaced
        and each.archive in present
        and digest(out / each.archive) == each.sha256
    ]
    # Many file systems ignore case.
    wanted = {each.archive.lower() for each in staged}
    for each in kept:
        if each.archive.lower() in wanted:
            raise UsageError(
                f"nothing was packaged: {out / each.archive} holds version {each.version} of "
                f"{each.id}, and a new archive has its name; move it away, or choose another --out"
            )
    return kept


def _read_index(path: Path) -> Index | None:
    try:
        return Index.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError):
        return None


@contextmanager
def _staging_in(out: Path) -> Iterator[Path]:
    """Locks `out`, and yields an empty folder inside it.

    It is not beside `out`, whose parent may be read-only or on another file system.
    """
    staging, lock = out / ".orch-staging", out / ".orch-lock"
    out.mkdir(parents=True, exist_ok=True)
    with FileLock(lock):
        shutil.rmtree(staging, ignore_errors=True)
        try:
            staging.mkdir()
            yield staging
        finally:
            shutil.rmtree(staging, ignore_errors=True)
            # This is safe: a waiting FileLock notices that its file is gone. On Windows it fails,
            # since the file is open.
            with suppress(OSError):
                lock.unlink()


def _stage_archives(
    builds: Sequence[StoredBuild],
    universals: Sequence[Universal],
    licences: Mapping[str, bytes],
    staging: Path,
) -> Iterator[Archived]:
    def stage(build: Manifest, files: Mapping[str, bytes]) -> dict[str, Any]:
        path = staging / archive_name(build)
        write_archive(path, archive_stem(build), with_licences(files, licences))
        named = {"id": build.id, "version": build.version}
        return named | {"archive": path.name, "sha256": digest(path)}

    for stored in builds:
        build = stored.manifest
        staged = stage(build, archive_files(stored))
        yield IndexEntry(**staged, verification=build.verification, tools=build.tools)
    for universal in universals:
        staged = stage(universal.as_build, universal.files())
        slices = [each.id for each in universal.manifests]
        yield UniversalEntry(**staged, verification=universal.verification, slices=slices)


def _swap(names: Sequence[str], kept: Sequence[Archived], staging: Path) -> list[str]:
    """Moves the staged files `names` into the release, and removes the files that they supersede.

    A file is only removed if its checksum shows that orch wrote it. The index goes first and comes
    back last. In between, the journal lets the next run finish an interrupted one.
    """
    out = staging.parent
    written = _written_earlier(out) - {(each.sha256, each.archive) for each in kept}
    written |= {(digest(staging / name), name) for name in names}
    written_names = {name for _, name in written}
    present = {path.name: path for path in out.iterdir() if path.name in written_names}
    owned = {n for n, path in present.items() if path.is_file() and (digest(path), n) in written}
    if foreign := [name for name in names if name in present and name not in owned]:
        raise UsageError(
            f"nothing was packaged: {out} has {', '.join(foreign)}, which orch did not write or "
            "which has changed since; move that away, or choose another --out"
        )
    lines = [
        f"{checksum}  {name}\n" for checksum, name in written if name in owned or name in names
    ]
    (staging / _JOURNAL).write_text("".join(lines), "utf-8")
    (staging / _KEPT).write_bytes(_index(kept).dump())
    for name in (_KEPT, _JOURNAL):
        (staging / name).replace(out / name)
    # The index is removed first, and the checksums second.
    for name in sorted(owned, key=lambda name: (name != INDEX_FILE, name != CHECKSUM_FILE)):
        (out / name).unlink()
    for name in names:
        (staging / name).replace(out / name)
    for name in (_JOURNAL, _KEPT):
        (out / name).unlink()
    return sorted(owned - set(names))


def _written_earlier(out: Path) -> set[tuple[str, str]]:
    """The checksum and name of each file of the last release, or of a run that was killed."""
    written = set()
    with suppress(FileNotFoundError):
        lines = (out / _JOURNAL).read_text("utf-8", "replace").splitlines()
        for line in lines:
            checksum, _, name = line.partition("  ")
            written.add((checksum, name))
    if old := _read_index(out / INDEX_FILE):
        written |= {(each.sha256, each.archive) for each in old.archives}
        written.add((hashlib.sha256(old.checksums()).hexdigest(), CHECKSUM_FILE))
        written.add((digest(out / INDEX_FILE), INDEX_FILE))
    return written

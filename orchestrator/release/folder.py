"""Writes a release so that, whenever its folder holds `release.json`, the release is whole."""

import hashlib
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock
from pydantic import ValidationError

from orchestrator import __version__
from orchestrator.errors import UsageError, naming
from orchestrator.manifest import digest
from orchestrator.release.archive import write_archive
from orchestrator.release.contents import Found, archive_files, archive_name, archive_stem
from orchestrator.release.index import CHECKSUM_FILE, INDEX_FILE, Entry, Index

_JOURNAL = ".orch-journal"
"""While files are being swapped, the checksums of all that orch may have put in the folder."""
_KEPT = ".orch-kept"
"""While files are being swapped, the index of the archives that stay."""


def write_release(builds: Sequence[Found], out: Path) -> list[str]:
    """Replaces what `out` holds of these versions of these recipes, and keeps all others in its
    index. Returns the archives that it removed without a successor."""
    if out.exists() and not out.is_dir():
        raise UsageError(f"--out {out} is a file; name a folder")
    with naming(out), _staging_in(out) as staging:
        staged = [_stage_archive(each, staging) for each in builds]
        kept = _other_releases(staged, out)
        index = _index([*kept, *staged])
        (staging / CHECKSUM_FILE).write_bytes(index.checksums())
        (staging / INDEX_FILE).write_bytes(index.dump())
        return _swap([*(each.archive for each in staged), CHECKSUM_FILE, INDEX_FILE], kept, staging)


def _index(entries: Sequence[Entry]) -> Index:
    ordered = sorted(entries, key=lambda each: (each.id, each.version))
    return Index(packaged_by=f"orch {__version__}", builds=ordered)


def _other_releases(staged: Sequence[Entry], out: Path) -> list[Entry]:
    """The entries of other recipes and versions, if their archives are still as orch wrote them."""
    earlier = _read_index(out / INDEX_FILE) or _read_index(out / _KEPT)
    replaced = {each.release for each in staged}
    present = {path.name for path in out.iterdir() if path.is_file()}
    kept = [
        each
        for each in (earlier.builds if earlier else [])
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
    """Inside `out`, which may be a mount, or lie in a folder that is not ours to write."""
    staging, lock = out / ".orch-staging", out / ".orch-lock"
    out.mkdir(parents=True, exist_ok=True)
    with FileLock(lock):
        shutil.rmtree(staging, ignore_errors=True)
        try:
            staging.mkdir()
            yield staging
        finally:
            shutil.rmtree(staging, ignore_errors=True)
            # A waiting FileLock sees that its file is gone. Windows removes no open file.
            with suppress(OSError):
                lock.unlink()


def _stage_archive(found: Found, staging: Path) -> Entry:
    build = found.manifest
    path = staging / archive_name(build)
    write_archive(path, archive_stem(build), archive_files(found))
    return Entry(
        id=build.id,
        version=build.version,
        archive=path.name,
        sha256=digest(path),
        verification=build.verification,
        tools=build.tools,
    )


def _swap(names: Sequence[str], kept: Sequence[Entry], staging: Path) -> list[str]:
    out = staging.parent
    claims = _earlier_claims(out) - {(each.sha256, each.archive) for each in kept}
    claims |= {(digest(staging / name), name) for name in names}
    claimed = {name for _, name in claims}
    present = {path.name: path for path in out.iterdir() if path.name in claimed}
    own = {n for n, path in present.items() if path.is_file() and (digest(path), n) in claims}
    if foreign := [name for name in names if name in present and name not in own]:
        raise UsageError(
            f"nothing was packaged: {out} has {', '.join(foreign)}, which orch did not write or "
            "which has changed since; move that away, or choose another --out"
        )
    lines = [f"{checksum}  {name}\n" for checksum, name in claims if name in own or name in names]
    (staging / _JOURNAL).write_text("".join(lines), "utf-8")
    (staging / _KEPT).write_bytes(_index(kept).dump())
    for name in (_KEPT, _JOURNAL):
        (staging / name).replace(out / name)
    for name in sorted(own, key=lambda name: (name != INDEX_FILE, name != CHECKSUM_FILE)):
        (out / name).unlink()
    for name in names:
        (staging / name).replace(out / name)
    for name in (_JOURNAL, _KEPT):
        (out / name).unlink()
    return sorted(own - set(names))


def _earlier_claims(out: Path) -> set[tuple[str, str]]:
    """The checksum and name of each file of the last release, or of a run that was killed."""
    claims = set()
    with suppress(FileNotFoundError):
        lines = (out / _JOURNAL).read_text("utf-8", "replace").splitlines()
        claims |= {line.partition("  ")[::2] for line in lines}
    if old := _read_index(out / INDEX_FILE):
        claims |= {(each.sha256, each.archive) for each in old.builds}
        claims.add((hashlib.sha256(old.checksums()).hexdigest(), CHECKSUM_FILE))
        claims.add((digest(out / INDEX_FILE), INDEX_FILE))
    return claims

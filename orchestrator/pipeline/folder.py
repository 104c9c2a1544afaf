"""Updates a build's folder safely: whenever it holds a manifest, the files match that manifest.

A build is made in a staging folder and then moved in, with the manifest last. A hidden list beside
the folder names the files that orch owns, so that it overwrites none of the user's even when the
manifest is missing or damaged.
"""

import os
import shutil
from collections.abc import Iterable, Iterator, Set
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from orchestrator import manifest
from orchestrator.errors import BuildError, UsageError, naming
from orchestrator.manifest import FILE_NAME, REFERENCE_FOLDER, Manifest


@contextmanager
def staging_for(folder: Path) -> Iterator[Path]:
    """Locks `folder` against other runs, and yields an empty folder on the same file system."""
    from filelock import FileLock

    folder = folder.resolve()
    staging = _hidden_sibling(folder, "staging")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with naming(folder), FileLock(_hidden_sibling(folder, "lock")):
        # With the lock held, any staging folder was left by a killed run.
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            yield staging
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def is_staged(folder: Path) -> bool:
    """Whether another run is working on `folder`, or was killed while it did."""
    return _hidden_sibling(folder, "staging").exists()


def is_up_to_date(folder: Path, record: Manifest) -> bool:
    """Whether `folder` has exactly this manifest, and the files that it lists."""
    path = folder / FILE_NAME
    is_described = path.is_file() and path.read_bytes() == manifest.dump(record).encode()
    return is_described and not manifest.changed_files(folder, record)


def publish(record: Manifest, staging: Path, folder: Path) -> None:
    """Replaces the build in `folder` by the staged one.

    An unchanged file keeps its modification time, so that make and CMake do not relink.
    """
    if is_up_to_date(folder, record):
        return
    outdated = manifest.changed_files(folder, record)
    owned = _owned_files(folder)
    _refuse_to_overwrite(folder, [name for name in (*outdated, FILE_NAME) if name not in owned])
    # Everything is written before anything is removed, so a full disk leaves the old build intact.
    (staging / FILE_NAME).write_bytes(manifest.dump(record).encode())
    # This comes before the old manifest is removed, in case the run is interrupted after that.
    _record_owned_files(folder, owned | {*record.files, FILE_NAME}, staging)
    withdraw(folder, keep=set(record.files) - set(outdated))
    folder.mkdir(exist_ok=True)
    for name in outdated:
        (folder / name).parent.mkdir(exist_ok=True)
        (staging / name).replace(folder / name)
    (staging / FILE_NAME).replace(folder / FILE_NAME)
    _record_owned_files(folder, {*record.files, FILE_NAME}, staging)


@contextmanager
def lock_if_writable(folder: Path) -> Iterator[None]:
    """Locks `folder` if it can. A read-only folder can still be verified, without the lock."""
    with ExitStack() as stack:
        with suppress(OSError):
            stack.enter_context(staging_for(folder))
        yield


def store_manifest(record: Manifest, folder: Path) -> None:
    """Replaces the manifest atomically.

    The temporary file is inside `folder`, whose parent may be read-only or on another file system.
    """
    part = folder / f".{FILE_NAME}.orch-part"
    try:
        part.unlink(missing_ok=True)
        with naming(folder / FILE_NAME):
            part.write_bytes(manifest.dump(record).encode())
        part.replace(folder / FILE_NAME)
    finally:
        with suppress(OSError):
            part.unlink()


def withdraw(folder: Path, keep: Set[str] = frozenset()) -> None:
    """Removes the manifest, then the files whose hashes prove that orch wrote them."""
    intact: set[str] = set()
    with suppress(UsageError):
        old = manifest.read(folder)
        intact = set(old.files) - set(manifest.changed_files(folder, old)) - keep
    if FILE_NAME in _owned_files(folder):
        (folder / FILE_NAME).unlink(missing_ok=True)
    intact = {name for name in intact if not _is_behind_link(folder, name)}
    for name in intact:
        (folder / name).unlink(missing_ok=True)
    if any(Path(name).parent.name == REFERENCE_FOLDER for name in intact):
        with suppress(OSError):  # It stays if the user has put something in it.
            (folder / REFERENCE_FOLDER).rmdir()


def _hidden_sibling(folder: Path, role: str) -> Path:
    folder = folder.resolve()
    return folder.with_name(f".{folder.name}.orch-{role}")


def _owned_files(folder: Path) -> set[str]:
    """The files that orch may overwrite. They include damaged ones, which it must repair."""
    names: set[str] = set()
    with suppress(FileNotFoundError):
        names.update(_hidden_sibling(folder, "files").read_text("ascii", "ignore").split())
    with suppress(UsageError):
        names.update([*manifest.read(folder).files, FILE_NAME])
    return {name for name in names if folder.exists() and not _is_behind_link(folder, name)}


def _record_owned_files(folder: Path, names: set[str], staging: Path) -> None:
    path, content = (
        _hidden_sibling(folder, "files"),
        "".join(f"{n}\n" for n in sorted(names)).encode(),
    )
    if not path.is_file() or path.read_bytes() != content:
        (staging / path.name).write_bytes(content)
        (staging / path.name).replace(path)


def _refuse_to_overwrite(folder: Path, unowned: Iterable[str]) -> None:
    for name in unowned:
        path = (folder / name).parent if _is_behind_link(folder, name) else folder / name
        if os.path.lexists(path):
            raise BuildError(
                f"{path} is in the way, and orch did not write it; move it, or name another --out"
            )


def _is_behind_link(folder: Path, name: str) -> bool:
    """Whether the file is in a subfolder that the user replaced by a symbolic link."""
    return "/" in name and (folder / name).parent.is_symlink()

"""Changes a build's folder so that, whenever it holds a manifest, the manifest is true."""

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
    staging = _beside(folder, "staging")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with naming(folder), FileLock(_beside(folder, "lock")):
        # With the lock held, anything here is what a killed run left.
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            yield staging
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def is_staged(folder: Path) -> bool:
    """Whether another run is at work on `folder`, or was killed there."""
    return _beside(folder, "staging").exists()


def is_up_to_date(folder: Path, record: Manifest) -> bool:
    path = folder / FILE_NAME
    is_described = path.is_file() and path.read_bytes() == manifest.dump(record).encode()
    return is_described and not manifest.changed_files(folder, record)


def publish(record: Manifest, staging: Path, folder: Path) -> None:
    """Replaces the build in `folder` by the staged one. A file that is already right keeps its
    time, so that make and CMake do not take it for new."""
    if is_up_to_date(folder, record):
        return
    outdated = manifest.changed_files(folder, record)
    claimed = _claimed(folder)
    _refuse_strangers(folder, [name for name in (*outdated, FILE_NAME) if name not in claimed])
    # All is written before anything is removed, so that a full disk leaves the old build whole.
    (staging / FILE_NAME).write_bytes(manifest.dump(record).encode())
    # Before the manifest goes, so that a run that is cut off leaves word of what is orch's.
    _claim(folder, claimed | {*record.files, FILE_NAME}, staging)
    withdraw(folder, keep=set(record.files) - set(outdated))
    folder.mkdir(exist_ok=True)
    for name in outdated:
        (folder / name).parent.mkdir(exist_ok=True)
        (staging / name).replace(folder / name)
    (staging / FILE_NAME).replace(folder / FILE_NAME)
    _claim(folder, {*record.files, FILE_NAME}, staging)


@contextmanager
def lock_if_writable(folder: Path) -> Iterator[None]:
    """For a run that may only need to read `folder`."""
    with ExitStack() as stack:
        with suppress(OSError):
            stack.enter_context(staging_for(folder))
        yield


def store_manifest(record: Manifest, folder: Path) -> None:
    """Writes nothing beside `folder`, which may be a volume of its own."""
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
    own: set[str] = set()
    with suppress(UsageError):
        old = manifest.read(folder)
        own = set(old.files) - set(manifest.changed_files(folder, old)) - keep
    if FILE_NAME in _claimed(folder):
        (folder / FILE_NAME).unlink(missing_ok=True)
    own = {name for name in own if not _is_behind_link(folder, name)}
    for name in own:
        (folder / name).unlink(missing_ok=True)
    if any(Path(name).parent.name == REFERENCE_FOLDER for name in own):
        with suppress(OSError):  # It stays if the user has put something in it.
            (folder / REFERENCE_FOLDER).rmdir()


def _beside(folder: Path, role: str) -> Path:
    folder = folder.resolve()
    return folder.with_name(f".{folder.name}.orch-{role}")


def _claimed(folder: Path) -> set[str]:
    """The names that orch may write over: a damaged build must be repaired."""
    names: set[str] = set()
    with suppress(FileNotFoundError):
        names.update(_beside(folder, "files").read_text("ascii", "ignore").split())
    with suppress(UsageError):
        names.update([*manifest.read(folder).files, FILE_NAME])
    return {name for name in names if folder.exists() and not _is_behind_link(folder, name)}


def _claim(folder: Path, names: set[str], staging: Path) -> None:
    path, content = _beside(folder, "files"), "".join(f"{n}\n" for n in sorted(names)).encode()
    if not path.is_file() or path.read_bytes() != content:
        (staging / path.name).write_bytes(content)
        (staging / path.name).replace(path)


def _refuse_strangers(folder: Path, unclaimed: Iterable[str]) -> None:
    for name in unclaimed:
        path = (folder / name).parent if _is_behind_link(folder, name) else folder / name
        if os.path.lexists(path):
            raise BuildError(
                f"{path} is in the way, and orch did not write it; move it, or name another --out"
            )


def _is_behind_link(folder: Path, name: str) -> bool:
    return "/" in name and (folder / name).parent.is_symlink()

"""Changes a build's folder so that, whenever it holds a manifest, the manifest is true."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from orchestrator import manifest
from orchestrator.errors import UsageError
from orchestrator.manifest import FILE_NAME, REFERENCE_FOLDER, Manifest


@contextmanager
def staging_for(folder: Path) -> Iterator[Path]:
    """Locks `folder` against other runs, and yields an empty folder on the same file system."""
    from filelock import FileLock

    folder = folder.resolve()
    staging = folder.with_name(f".{folder.name}.orch-staging")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f".{folder.name}.orch-lock")):
        # With the lock held, anything here is what a killed run left.
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            yield staging
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def holds(folder: Path, record: Manifest) -> bool:
    path = folder / FILE_NAME
    is_described = path.is_file() and path.read_bytes() == manifest.dump(record).encode()
    return is_described and not manifest.changed_files(folder, record)


def publish(record: Manifest, staging: Path, folder: Path) -> None:
    """Replaces the build in `folder` by the staged one. A file that is already right keeps its
    time, so that make and CMake do not take it for new."""
    if holds(folder, record):
        return
    outdated = manifest.changed_files(folder, record)
    _withdraw(folder, keep=set(record.files) - set(outdated))
    folder.mkdir(exist_ok=True)
    for name in outdated:
        (folder / name).parent.mkdir(exist_ok=True)
        (staging / name).replace(folder / name)
    store_manifest(record, staging, folder)


def store_manifest(record: Manifest, staging: Path, folder: Path) -> None:
    (staging / FILE_NAME).write_bytes(manifest.dump(record).encode())
    (staging / FILE_NAME).replace(folder / FILE_NAME)


def _withdraw(folder: Path, keep: set[str]) -> None:
    """Removes the manifest, then the files whose hashes prove that orch wrote them."""
    own: set[str] = set()
    with suppress(UsageError):
        old = manifest.read(folder)
        own = set(old.files) - set(manifest.changed_files(folder, old)) - keep
    (folder / FILE_NAME).unlink(missing_ok=True)
    for name in own:
        (folder / name).unlink(missing_ok=True)
    if any(Path(name).parent.name == REFERENCE_FOLDER for name in own):
        with suppress(OSError):  # It stays if the user has put something in it.
            (folder / REFERENCE_FOLDER).rmdir()

"""Temporary folders. If `kill -9` keeps a run from removing its own, a later run removes them."""

import functools
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.util import get_temp_dir
from pathlib import Path

from filelock import BaseFileLock, FileLock

_PREFIX = "orch-"
_LOCK = ".orch-lock"
_MARK = ".orch-scratch"
_MAX_SOCKET_PATH_BYTES = 107 if sys.platform == "linux" else 103
_SOCKET_IN_TMPDIR = "/pymp-12345678/listener-12345678"


@contextmanager
def temporary_folder() -> Iterator[Path]:
    _remove_abandoned_folders()
    with (
        tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as name,
        FileLock(Path(name, _LOCK)),
    ):
        # Marked only once it is locked, so a marked folder with a free lock has no owner.
        Path(name, _MARK).touch()
        yield Path(name)


def has_room_for_socket() -> bool:
    """Whether the temporary folder's path is short enough for the fork server's socket."""
    return len(tempfile.gettempdirb()) + len(_SOCKET_IN_TMPDIR) <= _MAX_SOCKET_PATH_BYTES


@functools.cache
def claim_socket_folder() -> BaseFileLock:
    """Locks and marks the fork server's `pymp-*` folder like one of orch's own.

    `functools.cache` keeps the lock alive until the process exits.
    """
    folder = Path(get_temp_dir())
    lock = FileLock(folder / _LOCK)
    lock.acquire()
    (folder / _MARK).touch()
    return lock


def _remove_abandoned_folders() -> None:
    root = Path(tempfile.gettempdir())
    for folder in [*root.glob(f"{_PREFIX}*"), *root.glob("pymp-*")]:
        with suppress(OSError):  # This includes the Timeout of a lock that is held.
            is_own = sys.platform == "win32" or folder.lstat().st_uid == os.getuid()
            if is_own and not folder.is_symlink() and (folder / _MARK).exists():
                with FileLock(folder / _LOCK, blocking=False):
                    pass
                shutil.rmtree(folder)

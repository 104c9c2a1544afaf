"""Temporary folders. If `kill -9` keeps a run from removing its own, a later run removes them."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_PREFIX = "orch-"
_LOCK = ".orch-lock"
_MARK = ".orch-scratch"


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


def _remove_abandoned_folders() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):  # This includes the Timeout of a lock that is held.
            is_own = sys.platform == "win32" or folder.lstat().st_uid == os.getuid()
            if is_own and not folder.is_symlink() and (folder / _MARK).exists():
                with FileLock(folder / _LOCK, blocking=False):
                    pass
                shutil.rmtree(folder)

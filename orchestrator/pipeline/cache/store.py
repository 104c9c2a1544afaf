"""The cache's folder: files named by their hash, and records named by a key.

Each is written atomically and checked against a hash when it is read, so processes need no lock.
"""

import hashlib
import json
import math
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.errors import UsageError

_DEFAULT_MEGABYTES = 2000
_BLOCK_BYTES = 4096
_ENTRY_NAME = re.compile(r"[0-9a-f]{64}\.orch-(file|record|part)")


def cache_folder() -> Path:
    if named := os.environ.get("ORCH_CACHE_DIR"):
        return Path(os.path.expanduser(named)).absolute()  # noqa: PTH111 (never raises)
    from platformdirs import user_cache_path

    return user_cache_path("orch", appauthor=False)


def cache_limit_bytes() -> int:
    written = os.environ.get("ORCH_CACHE_MAX_MB", "").strip() or str(_DEFAULT_MEGABYTES)
    if not re.fullmatch(r"[0-9]{1,12}", written):
        raise UsageError(f"ORCH_CACHE_MAX_MB is {written!r}; write whole megabytes, such as 500")
    return int(written) * 1_000_000


@dataclass(frozen=True)
class Store:
    """An entry that cannot be read or written is a cache miss, never an error.

    A file's modification time records when it was last used.
    """

    folder: Path
    limit_bytes: int = _DEFAULT_MEGABYTES * 1_000_000

    def read_record(self, key: str) -> Any:
        body = self.read_bytes(key)
        return json.loads(body) if body else None

    def write_record(self, key: str, record: object) -> None:
        self.write_bytes(key, json.dumps(record).encode())

    def read_bytes(self, key: str) -> bytes | None:
        path = self._path(key, "record")
        with suppress(OSError):
            checksum, _, body = path.read_bytes().partition(b"\n")
            if checksum == _checksum(key, body):
                _touch(path)
                return body
        return None

    def write_bytes(self, key: str, body: bytes) -> None:
        with suppress(OSError), self._atomic_write(self._path(key, "record")) as part:
            part.write_bytes(_checksum(key, body) + b"\n" + body)

    def copy_out(self, digest: str, destination: Path) -> bool:
        """Returns whether `destination` now has the content with this hash."""
        with suppress(OSError):
            shutil.copyfile(self._path(digest, "file"), destination)
            with destination.open("rb") as copy:
                return hashlib.file_digest(copy, "sha256").hexdigest() == digest
        return False

    def copy_in(self, digest: str, source: Path) -> None:
        with suppress(OSError), self._atomic_write(self._path(digest, "file")) as part:
            shutil.copyfile(source, part)

    def mark_used(self, digests: Iterable[str]) -> None:
        for digest in digests:
            _touch(self._path(digest, "file"))

    def trim(self) -> None:
        """Removes the least recently used entries until the rest fit in the limit."""
        with suppress(OSError):
            total = 0
            for path, status in sorted(self._entries(), key=lambda each: -each[1].st_mtime_ns):
                total += math.ceil(status.st_size / _BLOCK_BYTES) * _BLOCK_BYTES
                if total > self.limit_bytes:
                    path.unlink(missing_ok=True)

    def clean(self) -> int:
        """Removes all entries, and returns how many bytes they had."""
        entries = list(self._entries()) if self.folder.is_dir() else []
        for path, _ in entries:
            path.unlink(missing_ok=True)
        return sum(status.st_size for _, status in entries)

    def _path(self, name: str, kind: str) -> Path:
        return self.folder / f"{name}.orch-{kind}"

    def _entries(self) -> Iterator[tuple[Path, os.stat_result]]:
        """The files that orch wrote. The folder may also hold files of the user's."""
        for path in self.folder.iterdir():
            if _ENTRY_NAME.fullmatch(path.name):
                with suppress(FileNotFoundError):
                    yield path, path.lstat()

    @contextmanager
    def _atomic_write(self, path: Path) -> Iterator[Path]:
        """Yields a temporary path, and renames it to `path` once it is written."""
        self.folder.mkdir(parents=True, exist_ok=True)
        part = self._path(os.urandom(32).hex(), "part")
        try:
            yield part
            part.replace(path)
        finally:
            part.unlink(missing_ok=True)


def _checksum(key: str, body: bytes) -> bytes:
    return hashlib.sha256(key.encode() + body).hexdigest().encode()


def _touch(path: Path) -> None:
    with suppress(OSError):
        os.utime(path)

"""The cache's folder: files named by their content, and records named by a key.

Each is written whole or not at all and is checked when it is read, so processes need no lock.
"""

import hashlib
import json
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
_OWN_NAME = re.compile(r"[0-9a-f]{64}\.orch-(file|record|part)")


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
    """A file's time is when it was last used. What cannot be read or written is just absent."""

    folder: Path
    limit_bytes: int = _DEFAULT_MEGABYTES * 1_000_000

    def read_record(self, key: str) -> Any:
        path = self._path(key, "record")
        with suppress(OSError):
            seal, _, body = path.read_bytes().partition(b"\n")
            if seal == _seal(key, body):
                _touch(path)
                return json.loads(body)
        return None

    def write_record(self, key: str, record: object) -> None:
        body = json.dumps(record).encode()
        with suppress(OSError), self._replacing(self._path(key, "record")) as part:
            part.write_bytes(_seal(key, body) + b"\n" + body)

    def copy_out(self, digest: str, destination: Path) -> bool:
        with suppress(OSError):
            shutil.copyfile(self._path(digest, "file"), destination)
            with destination.open("rb") as copy:
                return hashlib.file_digest(copy, "sha256").hexdigest() == digest
        return False

    def copy_in(self, digest: str, source: Path) -> None:
        with suppress(OSError), self._replacing(self._path(digest, "file")) as part:
            shutil.copyfile(source, part)

    def mark_used(self, digests: Iterable[str]) -> None:
        for digest in digests:
            _touch(self._path(digest, "file"))

    def trim(self) -> None:
        """Removes the least recently used."""
        with suppress(OSError):
            total = 0
            for path, status in sorted(self._own(), key=lambda each: -each[1].st_mtime_ns):
                total += status.st_size + -status.st_size % _BLOCK_BYTES
                if total > self.limit_bytes:
                    path.unlink(missing_ok=True)

    def clean(self) -> int:
        """Returns the bytes removed."""
        own = list(self._own()) if self.folder.is_dir() else []
        for path, _ in own:
            path.unlink(missing_ok=True)
        return sum(status.st_size for _, status in own)

    def _path(self, name: str, kind: str) -> Path:
        return self.folder / f"{name}.orch-{kind}"

    def _own(self) -> Iterator[tuple[Path, os.stat_result]]:
        for path in self.folder.iterdir():
            if _OWN_NAME.fullmatch(path.name):
                with suppress(FileNotFoundError):
                    yield path, path.lstat()

    @contextmanager
    def _replacing(self, path: Path) -> Iterator[Path]:
        self.folder.mkdir(parents=True, exist_ok=True)
        part = self._path(os.urandom(32).hex(), "part")
        try:
            yield part
            part.replace(path)
        finally:
            part.unlink(missing_ok=True)


def _seal(key: str, body: bytes) -> bytes:
    return hashlib.sha256(key.encode() + body).hexdigest().encode()


def _touch(path: Path) -> None:
    with suppress(OSError):
        os.utime(path)

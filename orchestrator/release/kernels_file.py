"""Reads a build's facts back from its archive's `kernels.json`, without unpacking anything."""

import gzip
import json
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from pydantic import ValidationError

from orchestrator.errors import UsageError
from orchestrator.manifest import UNVERIFIED, Manifest

ARCHIVE_SUFFIXES = (".tar.gz", ".tgz", ".zip")
MAX_FILE_BYTES = 128 << 20
"""The kernels.json of the largest allowed recipe, with variants, is smaller than this."""
MAX_UNPACKED_BYTES = 4 << 30
MAX_MEMBERS = 1000
"""An archive with more is not one of orch's, which have about a dozen."""
_MAX_READ_BYTES = 1 << 20
_MEMBER = re.compile(r"(\./)?[^/]+/share/[^/]+/kernels\.json")
_DAMAGE = (
    *(OSError, EOFError, ValueError, RuntimeError),
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error),
)


def read_archived_build(path: Path) -> Manifest | None:
    """The build, without its files and verdicts. None if the archive is not that of a build."""
    try:
        contents = list(_from_zip(path) if path.suffix.lower() == ".zip" else _from_tar(path))
    except _DAMAGE as error:
        reason = getattr(error, "strerror", None) or error
        raise UsageError(f"cannot read the archive {path}: {reason}") from None
    if len(contents) != 1:
        return None
    try:
        facts = json.loads(contents[0], object_hook=_with_verdict)
        if not isinstance(facts, dict) or "kernels" not in facts:
            return None
        return Manifest.model_validate(facts | {"files": {}})
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except (ValueError, RecursionError) as error:
        problem = str(error)
    raise UsageError(f"the kernels.json in {path} is not valid ({problem})")


def _with_verdict(record: dict[str, Any]) -> dict[str, Any]:
    """Puts in a verdict, which a manifest needs for each record of code, and the file lacks."""
    return record | {"verification": UNVERIFIED} if "code_size_bytes" in record else record


def _from_zip(path: Path) -> Iterator[bytes]:
    with zipfile.ZipFile(path) as archive:
        members = [each for each in archive.infolist() if _MEMBER.fullmatch(each.filename)]
        if len(members) == 1 and members[0].compress_type <= zipfile.ZIP_DEFLATED:
            with archive.open(members[0]) as file:
                yield _read_whole(file)


def _from_tar(path: Path) -> Iterator[bytes]:
    with gzip.open(path) as unpacked:
        stream, found = _BoundedStream(unpacked), 0
        with tarfile.open(fileobj=stream, mode="r:") as archive:  # type: ignore[call-overload]
            for count, member in enumerate(archive):
                if count >= MAX_MEMBERS or found > 1:
                    return
                if member.isfile() and _MEMBER.fullmatch(member.name):
                    found += 1
                    yield _read_whole(archive.extractfile(member))
        while stream.read(_MAX_READ_BYTES):  # gzip checks its checksum only at the end.
            pass


def _read_whole(file: IO[bytes]) -> bytes:
    content = bytearray()
    while piece := file.read(_MAX_READ_BYTES // 2):
        content += piece
        if len(content) > MAX_FILE_BYTES:
            raise ValueError(f"its kernels.json has more than {MAX_FILE_BYTES} bytes")
    return bytes(content)


class _BoundedStream:
    """Limits reads and seeks, since tarfile trusts whatever size a member's header claims."""

    def __init__(self, file: gzip.GzipFile) -> None:
        self._file = file
        self.tell = file.tell

    def read(self, size: int) -> bytes:
        if not 0 <= size <= _MAX_READ_BYTES:
            raise ValueError(f"one of its headers claims {size} bytes")
        self._check(self.tell() + size)
        return self._file.read(size)

    def seek(self, position: int) -> int:
        self._check(position)
        return self._file.seek(position)

    def _check(self, position: int) -> None:
        if position > MAX_UNPACKED_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_UNPACKED_BYTES} bytes")

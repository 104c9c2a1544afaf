"""Writes reproducible archives: their bytes depend only on their files' names and contents."""

import gzip
import io
import stat
import tarfile
import zipfile
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath

# The earliest time that zip can store. GNU tar warns of a time of 0.
_TIME = datetime(1980, 1, 1, tzinfo=UTC)
_UNIX = 3
"""Zip's code for the system that made a member. It says how to read the member's mode."""


def write_archive(path: Path, root: str, files: Mapping[str, bytes]) -> None:
    """The files go in the folder `root`. The path's suffix chooses zip or tar.gz."""
    rooted = {f"{root}/{name}": files[name] for name in sorted(files)}
    if path.suffix == ".zip":
        _write_zip(path, rooted)
    else:
        _write_tar(path, rooted)


def _write_tar(path: Path, files: Mapping[str, bytes]) -> None:
    folders = {str(parent) for name in files for parent in PurePosixPath(name).parents[:-1]}
    with (
        path.open("wb") as file,
        gzip.GzipFile(filename="", mode="wb", fileobj=file, mtime=0) as compressed,
        tarfile.open(mode="w", fileobj=compressed, format=tarfile.PAX_FORMAT) as archive,
    ):
        for name in sorted([*folders, *files]):
            member, content = tarfile.TarInfo(name), files.get(name, b"")
            member.mtime, member.size = int(_TIME.timestamp()), len(content)
            if name in folders:
                member.type, member.mode = tarfile.DIRTYPE, 0o755
            archive.addfile(member, io.BytesIO(content))


def _write_zip(path: Path, files: Mapping[str, bytes]) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            member = zipfile.ZipInfo(name, _TIME.timetuple()[:6])
            member.create_system, member.external_attr = _UNIX, (stat.S_IFREG | 0o644) << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)

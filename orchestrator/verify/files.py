"""Checks that a build's files are the ones that its manifest describes."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from orchestrator.errors import BuildError, HostError
from orchestrator.manifest import Manifest, digest
from orchestrator.names import Headers


class _PinnedFiles(Mapping[str, bytes]):
    """File contents by name, read on demand and checked against the hashes taken earlier.

    A build folder holds its weights several times over, which is too much to keep in memory.
    """

    def __init__(self, folder: Path, digests: Mapping[str, str]) -> None:
        self._folder, self._digests = folder, digests

    def __getitem__(self, name: str) -> bytes:
        pinned, path = self._digests[name], self._folder / name
        try:
            content = path.read_bytes()
        except OSError as error:
            raise HostError(f"cannot read {path}: {error.strerror}") from error
        if hashlib.sha256(content).hexdigest() != pinned:
            raise HostError(f"{path} changed while it was in use")
        return content

    def __contains__(self, name: object) -> bool:
        return name in self._digests

    def __iter__(self) -> Iterator[str]:
        return iter(self._digests)

    def __len__(self) -> int:
        return len(self._digests)


def read_files(folder: Path, manifest: Manifest) -> tuple[Mapping[str, bytes], list[str]]:
    """A build's files, and how any of them differs from the manifest.

    A file that is missing counts against the build; one that this machine cannot read raises a
    HostError.
    """
    library, code = manifest.library_file, manifest.object_file
    interface = header_files(manifest)
    if manifest.programs:
        interface.append(manifest.metadata_file)
    digests, differences, unreadable = {}, [], []
    for name in dict.fromkeys([*manifest.files, library, code, *interface]):
        try:
            digests[name] = digest(folder / name)
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
            problem = f"cannot read {name}: {error.strerror}"
            if name == library:
                raise BuildError(problem) from error
            differences.append(problem)
        except OSError as error:
            unreadable.append(f"cannot read {folder / name}: {error.strerror}")
    changed = (name for name, found in digests.items() if found != manifest.files.get(name))
    differences += [f"{name} differs from the manifest" for name in changed]
    files = _PinnedFiles(folder, digests)
    if library in files:
        archive = files[library]
        for name in (code, manifest.weights_file, manifest.metadata_file):
            if name in files and not _holds(archive, files[name]):
                differences.append(f"{name} is not the object in {library}")
    if unreadable and differences:
        # The files that could be read are enough to fail the build.
        raise BuildError("; ".join(differences))
    if unreadable:
        raise HostError(unreadable[0])
    return files, differences


def header_files(manifest: Manifest) -> list[str]:
    """The C header, and the C++ header if there is one."""
    headers = Headers.of(manifest.recipe_name)
    return headers.present(bool(manifest.programs), has_fortran_module=False)


def _holds(archive: bytes, code: bytes) -> bool:
    """Whether `code` is a member of the archive.

    Apple's archives pad a member to 8 bytes with newlines, and count those as part of it.
    """
    return any(
        member[: len(code)] == code and member[len(code) :] in (b"", b"\n" * (-len(code) % 8))
        for member in _members(archive)
    )


def _members(archive: bytes) -> Iterator[memoryview]:
    """The content of each member of an `ar` archive.

    After an 8-byte signature, each member has a 60-byte header and starts at an even offset.
    """
    start = 8 + 60
    while (digits := archive[start - 12 : start - 2].strip()).isdigit():
        size = int(digits)
        # In Apple's archives the header gives the name's length, and the name precedes the content.
        long_name = re.match(rb"#1/(\d+)", archive[start - 60 : start - 44])
        name_bytes = int(long_name[1]) if long_name else 0
        yield memoryview(archive)[start + name_bytes : start + size]
        start += size + size % 2 + 60

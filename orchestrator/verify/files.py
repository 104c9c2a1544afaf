"""Whether a build's files are the ones that its manifest describes."""

import re
from collections.abc import Iterator
from pathlib import Path

from orchestrator.errors import BuildError, HostError
from orchestrator.manifest import REFERENCE_FOLDER, Manifest, changed_files

_REFERENCE = f"{REFERENCE_FOLDER}/"


def read_files(folder: Path, manifest: Manifest) -> tuple[dict[str, bytes], list[str]]:
    """The files that verification needs, and how any file differs from the manifest.

    Each file is read once, so the bytes that run are the bytes that were hashed. A file that is
    missing counts against the build; one that this machine cannot read raises a HostError.
    """
    library, code = manifest.library_file, manifest.object_file
    interface = [*header_files(manifest), *([manifest.metadata_file] if manifest.programs else [])]
    contents, differences, unreadable = {}, [], []
    for name in dict.fromkeys([*manifest.files, library, code, *interface]):
        try:
            contents[name] = (folder / name).read_bytes()
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
            problem = f"cannot read {name}: {error.strerror}"
            if name == library:
                raise BuildError(problem) from error
            differences.append(problem)
        except OSError as error:
            unreadable.append(f"cannot read {folder / name}: {error.strerror}")
    readable = manifest.model_copy(update={"files": {n: manifest.files.get(n) for n in contents}})
    changed = changed_files(folder, readable, contents)
    differences += [f"{name} differs from the manifest" for name in changed]
    for name in (code, manifest.weights_file, manifest.metadata_file):
        if {name, library} <= contents.keys() and not _holds(contents[library], contents[name]):
            differences.append(f"{name} is not the object in {library}")
    if unreadable:
        # What could be read may already refute the build.
        raise BuildError("; ".join(differences)) if differences else HostError(unreadable[0])
    needed = (
        name for name in contents if name in (library, *interface) or name.startswith(_REFERENCE)
    )
    return {name: contents[name] for name in needed}, differences


def header_files(manifest: Manifest) -> list[str]:
    """The C header, and the C++ header if there is one."""
    name = manifest.recipe_name
    return [f"{name}.h", f"{name}.hpp"] if manifest.programs else [f"{name}.h"]


def _holds(archive: bytes, code: bytes) -> bool:
    """Apple's archives count the newlines that pad a member to 8 bytes as part of it."""
    return any(
        member[: len(code)] == code and member[len(code) :] in (b"", b"\n" * (-len(code) % 8))
        for member in _members(archive)
    )


def _members(archive: bytes) -> Iterator[memoryview]:
    """After an 8-byte signature, each has a 60-byte header and starts at an even offset."""
    start = 8 + 60
    while (digits := archive[start - 12 : start - 2].strip()).isdigit():
        size = int(digits)
        # In Apple's archives the header gives the name's length, and the name leads the member.
        name = re.match(rb"#1/(\d+)", archive[start - 60 : start - 44])
        yield memoryview(archive)[start + (int(name[1]) if name else 0) : start + size]
        start += size + size % 2 + 60

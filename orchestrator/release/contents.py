"""The name and the files of a build's archive.

They hold no verdict, so an archive is the same whichever machine verified the build.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from orchestrator.bindings.cmake import cmake_package, pkg_config
from orchestrator.errors import OrchError, UsageError
from orchestrator.manifest import Manifest
from orchestrator.names import Headers
from orchestrator.target.model import ObjectFormat

_BUILD_FACTS = {
    *("id", "version", "options", "target", "kernels", "lookups", "programs", "variants"),
    *("code_size_bytes", "constant_bytes", "undefined_symbols"),
}


@dataclass(frozen=True)
class StoredBuild:
    folder: Path
    manifest: Manifest


def archive_stem(build: Manifest) -> str:
    """The archive's name without its suffix, which also names its top folder."""
    return "-".join([build.recipe_name, build.version, build.target_name, build.option_set])


def archive_name(build: Manifest) -> str:
    is_windows = build.target.object_format is ObjectFormat.COFF
    return archive_stem(build) + (".zip" if is_windows else ".tar.gz")


def describe(build: Manifest) -> str:
    """The text of `kernels.json`: the manifest's facts about the code, without the verdicts."""
    facts = json.loads(
        build.model_dump_json(include=_BUILD_FACTS),
        object_hook=lambda record: {k: v for k, v in record.items() if k != "verification"},
    )
    return json.dumps(facts, indent=2) + "\n"


def archive_files(stored: StoredBuild) -> dict[str, bytes]:
    """The content of each file, by its path below the archive's top folder."""
    build = stored.manifest
    description = {f"share/{build.recipe_name}/kernels.json": describe(build).encode()}
    return library_files(stored, read_checked(stored, build.library_file)) | description


def library_files(stored: StoredBuild, library: bytes) -> dict[str, bytes]:
    """The library with the build's headers, and the files by which a build system finds them."""
    build, name = stored.manifest, stored.manifest.recipe_name
    package = cmake_package(build, include="../../../include", lib="../..")
    texts = {
        **{f"lib/cmake/{name}/{file}": text for file, text in package.items()},
        f"lib/pkgconfig/{name}.pc": pkg_config(build),
    }
    headers = [file for file in build.files if file in Headers.of(name)]
    return {
        **{f"include/{file}": read_checked(stored, file) for file in headers},
        f"lib/{build.library_file}": library,
        **{path: text.encode() for path, text in texts.items()},
    }


def with_licences(files: Mapping[str, bytes], licences: Mapping[str, bytes]) -> dict[str, bytes]:
    # Many file systems ignore case.
    taken = {str(each).lower() for name in files for each in (name, *PurePosixPath(name).parents)}
    for name in licences:
        if name.lower() in taken:
            raise UsageError(f"--license: an archive has its own {name}; rename your file")
    return {**files, **licences}


def read_checked(stored: StoredBuild, file: str) -> bytes:
    """Reads a file and checks its hash again, since `orch build` may have replaced it by now."""
    content = (stored.folder / file).read_bytes()
    if hashlib.sha256(content).hexdigest() != stored.manifest.files[file]:
        raise OrchError(f"{stored.folder / file} changed while it was being packaged; try again")
    return content

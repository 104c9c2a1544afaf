"""What a build's archive is called and what it holds: nothing that depends on who verified it."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from orchestrator.bindings.cmake import cmake_package, pkg_config
from orchestrator.errors import OrchError
from orchestrator.manifest import Manifest
from orchestrator.target.model import ObjectFormat

_BUILD_FACTS = {
    *("id", "version", "options", "target", "kernels", "lookups", "programs", "variants"),
    *("code_size_bytes", "constant_bytes", "undefined_symbols"),
}


@dataclass(frozen=True)
class Found:
    folder: Path
    manifest: Manifest


def archive_stem(build: Manifest) -> str:
    """Also the one folder in the archive."""
    return "-".join([build.recipe_name, build.version, *build.id.split("/")[1:]])


def archive_name(build: Manifest) -> str:
    is_windows = build.target.object_format is ObjectFormat.COFF
    return archive_stem(build) + (".zip" if is_windows else ".tar.gz")


def describe(build: Manifest) -> str:
    facts = json.loads(
        build.model_dump_json(include=_BUILD_FACTS),
        object_hook=lambda record: {k: v for k, v in record.items() if k != "verification"},
    )
    return json.dumps(facts, indent=2) + "\n"


def archive_files(found: Found) -> dict[str, bytes]:
    """By their paths below the archive's folder."""
    build, name = found.manifest, found.manifest.recipe_name
    package = cmake_package(build, include="../../../include", lib="../..")
    texts = {
        **{f"lib/cmake/{name}/{file}": text for file, text in package.items()},
        f"lib/pkgconfig/{name}.pc": pkg_config(build),
        f"share/{name}/kernels.json": describe(build),
    }
    headers = [file for file in build.files if file in (f"{name}.h", f"{name}.hpp")]
    return {
        **{f"include/{file}": _read(found, file) for file in headers},
        f"lib/{build.library_file}": _read(found, build.library_file),
        **{path: text.encode() for path, text in texts.items()},
    }


def _read(found: Found, file: str) -> bytes:
    """Hashes the very bytes that ship, since a build may have run since the checks."""
    content = (found.folder / file).read_bytes()
    if hashlib.sha256(content).hexdigest() != found.manifest.files[file]:
        raise OrchError(f"{found.folder / file} changed while it was being packaged; try again")
    return content

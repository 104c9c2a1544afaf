"""Finds, reads and writes manifests, and holds a folder's files to one."""

import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path

from pydantic import ValidationError

from orchestrator.errors import UsageError
from orchestrator.manifest.schema import Manifest

FILE_NAME = "manifest.json"
_BUILD_DEPTH = 3
_OWN_KEYS = {"kernels", "verification", "recipe_builds"}


def read(folder: Path) -> Manifest:
    path = folder / FILE_NAME
    try:
        if path.exists() and not path.is_file():  # Reading a pipe or a device may never end.
            raise UsageError(f"cannot read {path}: it is not a regular file")
        return Manifest.model_validate_json(path.read_bytes())
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        problem = ": ".join(filter(None, [place, first["msg"].removeprefix("Value error, ")]))
        mend = (
            "move it if it is not orch's" if _is_foreign(path) else "`orch build` writes a new one"
        )
        raise UsageError(f"{path} is not a valid manifest ({problem}); {mend}") from None


def _is_foreign(path: Path) -> bool:
    """Other tools use the name too. What is empty or no JSON may be orch's own, damaged."""
    try:
        content = json.loads(path.read_bytes()) if path.is_file() else None
    except (OSError, ValueError, RecursionError):
        return False
    return bool(content) and not (isinstance(content, dict) and _OWN_KEYS & content.keys())


def read_each(folders: Iterable[Path]) -> tuple[dict[Path, Manifest], dict[Path, str]]:
    """The manifests that can be read, and what is wrong with each of the others."""
    builds, broken = {}, {}
    for folder in folders:
        try:
            builds[folder] = read(folder)
        except UsageError as error:
            broken[folder] = str(error)
    return builds, broken


def find_builds(root: Path) -> list[Path]:
    """The build folders at or below `root`. Builds in the making are hidden, and left out."""
    if not root.is_dir():
        raise UsageError(f"{root} is not a folder; run `orch build` first, or name its output")
    found = []
    for folder, children, files in os.walk(root):
        children[:] = [name for name in children if not name.startswith(".")]
        is_at_build_depth = len(Path(folder).relative_to(root).parts) == _BUILD_DEPTH
        if FILE_NAME in files and (is_at_build_depth or not _is_foreign(Path(folder, FILE_NAME))):
            found.append(Path(folder))
            children.clear()
    if not found:
        raise UsageError(f"no builds in {root}; run `orch build` first, or name its output")
    return sorted(found)


def id_of_folder(folder: Path) -> str:
    """A build's id according to its path, for when its manifest cannot be read."""
    return "/".join(folder.resolve().parts[-_BUILD_DEPTH:])


def dump(manifest: Manifest) -> str:
    return json.dumps(manifest.model_dump(mode="json"), indent=2) + "\n"


def dump_builds(manifests: Iterable[Manifest]) -> str:
    return json.dumps({"builds": [each.model_dump(mode="json") for each in manifests]}, indent=2)


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def changed_files(folder: Path, manifest: Manifest) -> list[str]:
    """The files that are missing, or are no longer what the manifest describes."""
    return [
        name
        for name, recorded in manifest.files.items()
        if not (folder / name).is_file() or digest(folder / name) != recorded
    ]

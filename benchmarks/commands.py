"""Runs external commands, and `orch build`."""

import shlex
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

import yaml

from orchestrator import manifest
from orchestrator.bench.native import Library, link_library
from orchestrator.errors import OrchError
from orchestrator.manifest import KernelRecord, Manifest

ORCH = (sys.executable, "-m", "orchestrator")


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def run(*command: str | Path, source: str = "") -> str:
    try:
        finished = subprocess.run(command, input=source, capture_output=True, encoding="utf-8")
    except FileNotFoundError as error:
        raise OrchError(f"the benchmarks need {command[0]}, which is not installed") from error
    if finished.returncode != 0:
        raise OrchError(f"{shlex.join(map(str, command))} failed:\n{finished.stderr}")
    return finished.stdout


@dataclass(frozen=True)
class Built:
    folder: Path
    manifest: Manifest

    @property
    def archive(self) -> Path:
        return self.folder / self.manifest.library_file

    def load(self) -> Library:
        """Links it, and loads it into this process. Call it once for a build."""
        return Library(link_library(self.archive, self.folder / "orch.so"))

    def kernel(self, name: str) -> KernelRecord:
        return next(kernel for kernel in self.manifest.kernels if kernel.name == name)


def build(
    scratch: Path,
    target: str | Mapping[str, str],
    *flags: str,
    tuning_seconds: int = 0,
    **recipe: Mapping[str, object],
) -> Built:
    """Writes a recipe with one option set, perhaps tunes it, and builds it, as a user would."""
    folder = Path(mkdtemp(dir=scratch))
    path = folder / "bench.yaml"
    tuning = {"tuning": "bench.tuning.json"} if tuning_seconds else {}
    path.write_text(yaml.safe_dump({"targets": [target], **tuning, **recipe}), "utf-8")
    if tuning_seconds:
        note(f"tuning for at most {tuning_seconds} s")
        run(*ORCH, "tune", path, "--budget", str(tuning_seconds))
    return build_recipe(path, folder, "--all-targets", "--no-verify", *flags)


def build_recipe(path: Path, folder: Path, *flags: str) -> Built:
    """The flags must choose one build, which is made below `folder`."""
    run(*ORCH, "build", path, "--out", folder / "out", *flags)
    (built,) = manifest.find_builds(folder / "out")
    return Built(built, manifest.read(built))

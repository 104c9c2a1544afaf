"""The C compiler, linker and archiver, for every target, from the ziglang wheel."""

import subprocess
from pathlib import Path

import ziglang

from orchestrator.errors import BuildError

FREESTANDING_HEADERS = Path(ziglang.__file__).with_name("lib") / "include"
"""stdint.h and its kind, which `zig clang` does not find by itself."""


class ToolError(BuildError):
    def __init__(self, tool: str, output: str) -> None:
        super().__init__(f"{tool} failed: {output.strip()}")
        self.output = output


def run(
    tool: str, *arguments: str | Path, folder: Path | None = None, source: str = ""
) -> subprocess.CompletedProcess[str]:
    """Runs `clang`, `ld.lld` or `ar` in `folder`, with `source` as its input."""
    zig = Path(ziglang.__file__).with_name("zig")
    finished = subprocess.run(
        [zig, tool, *arguments],
        cwd=folder,
        input=source,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if finished.returncode != 0:
        raise ToolError(tool, finished.stderr)
    return finished

"""The C compiler, linker and archiver, for every target, from the ziglang wheel."""

import subprocess
from pathlib import Path

import ziglang

from orchestrator.errors import FIRST_WINDOWS_CRASH, BuildError, HostError, blames_host

FREESTANDING_HEADERS = Path(ziglang.__file__).with_name("lib") / "include"
"""The folder of stdint.h and the other freestanding headers, which `zig clang` does not search."""


class ToolError(BuildError):
    def __init__(self, tool: str, output: str) -> None:
        super().__init__(f"{tool} failed: {output.strip()}")
        self.output = output

    @property
    def first_error(self) -> str:
        lines = self.output.splitlines()
        return next((line for line in lines if "error:" in line), self.output.strip())


def run(
    tool: str, *arguments: str | Path, folder: Path | None = None, source: str = ""
) -> subprocess.CompletedProcess[str]:
    """Runs `clang`, `ld.lld` or `ar` in `folder`, with `source` as its standard input.

    Raises a ToolError if the tool rejects its input. Raises a HostError if it was killed, crashed,
    or ran out of memory or disk space, since that says nothing about the input.
    """
    zig = Path(ziglang.__file__).with_name("zig")
    finished = subprocess.run(
        [zig, tool, *arguments],
        cwd=folder,
        input=source,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    status = finished.returncode
    if status == 0:
        return finished
    if trouble := next(filter(blames_host, finished.stderr.splitlines()), None):
        place = f" in {folder}" if folder else ""
        raise HostError(f"{tool} could not work{place}: {trouble.strip()}")
    if status < 0 or status >= FIRST_WINDOWS_CRASH:
        ending = f"signal {-status}" if status < 0 else f"exception {status:#x}"
        raise HostError(f"{tool} was ended by {ending}, perhaps for lack of memory or disk space")
    raise ToolError(tool, finished.stderr)


def run_zig(command: str, *arguments: str | Path, folder: Path) -> None:
    """Runs one of Zig's own commands, keeping its cache out of the user's home folder."""
    # Without these, Zig first compiles its own run-time libraries, which takes many seconds.
    no_runtime = ("-OReleaseSmall", "-fno-compiler-rt", "-fno-ubsan-rt")
    cache = ("--cache-dir", "zig", "--global-cache-dir", "zig")
    run(command, *no_runtime, *arguments, *cache, folder=folder)

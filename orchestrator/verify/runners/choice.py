"""The runner that the user asked for.

This imports no runner, so that the command line and the cache can use it cheaply.
"""

import shlex
import shutil
import sys
from dataclasses import dataclass

from orchestrator.errors import UsageError

AUTO = "auto"


@dataclass(frozen=True)
class RunnerChoice:
    runner: str = AUTO
    image: str | None = None
    """For the docker runner, in place of the image that orch makes."""
    command: tuple[str, ...] = ()
    """The words of `--run-with`, which replaces all runners."""


def choose_runner(runner: str, image: str | None, run_with: str | None) -> RunnerChoice:
    """Validates the flags. `run_with` is split as a shell would split it, but no shell runs it."""
    if run_with is None:
        return RunnerChoice(runner, image)
    if runner != AUTO or image:
        raise UsageError("--run-with takes the place of --runner and --image; leave those out")
    try:
        command = _split(run_with)
    except ValueError as error:
        raise UsageError(f"cannot split --run-with into words: {str(error).lower()}") from None
    if not command:
        raise UsageError("--run-with is empty; give a command, such as 'sde64 --'")
    if not shutil.which(command[0]):
        raise UsageError(
            f"--run-with: {command[0]!r} is not a program on the PATH, nor the path of an "
            "executable file; no shell runs the command, so put pipes and variables in a script"
        )
    return RunnerChoice(command=tuple(command))


def _split(line: str) -> list[str]:
    words = shlex.shlex(line, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if sys.platform == "win32":
        words.escape = ""  # There a backslash separates folders.
    return list(words)

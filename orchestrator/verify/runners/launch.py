"""Says how an emulator runs a job, in a form that suits both this machine and a container."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

SECONDS_TO_ANSWER = 30
"""For an emulator that is only asked about itself."""


@dataclass(frozen=True)
class Launch:
    """An emulator's command line.

    It runs in a folder that holds `files` and may be read-only, with nothing on standard input.
    It writes the results, and nothing else, to standard output. The last line of its standard
    error is the exit message.
    """

    program: str
    """Its name on the PATH."""
    arguments: tuple[str, ...]
    """They name files without a folder, so that no emulator has to parse an awkward path."""
    files: tuple[Path, ...]
    """All that it reads. They are in the driver's folder."""
    memory_bytes: int
    """What it needs beyond the emulator's own memory, which sets a container's limit."""
    wrapper: tuple[str, ...] = ()
    """The words before the program, if a script has to start it."""


def is_user_mode_qemu(program: str) -> bool:
    return re.fullmatch(r"qemu-\w+", program) is not None


def program_names(program: str) -> tuple[str, ...]:
    """The names under which distributions install an emulator, best first."""
    return (program, f"{program}-static") if is_user_mode_qemu(program) else (program,)


def find_program(program: str) -> str | None:
    """An absolute path, since the emulator runs in another folder."""
    found = next(filter(None, map(shutil.which, program_names(program))), None)
    return found and str(Path(found).absolute())

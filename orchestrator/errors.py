"""The errors that orch explains to the user, each with its exit status."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

FIRST_WINDOWS_CRASH = 0xC000_0000
"""Exit statuses from here up are those of unhandled exceptions."""
_HOST_ERRNOS = (
    *(errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO, errno.EACCES),
    *(errno.ENOMEM, errno.EAGAIN, errno.EMFILE, errno.ENFILE),
)
_HOST_ERROR_PATTERNS = (
    *(re.escape(os.strerror(number)) for number in _HOST_ERRNOS),
    # From LLVM, the C++ runtime and Zig, whose C library words its errors differently.
    *("out of memory", "allocation failed", "bad_alloc", "no space on device", "I/O error"),
    *("quota exceeded", "OutOfMemory", "NoSpaceLeft", "DiskQuota", "FileTooBig", "SystemResources"),
    # From Python, the dynamic loader and OpenBLAS.
    *("MemoryError", "can't start new thread", "failed to map segment", "memory allocation"),
)


class OrchError(Exception):
    """Something went wrong that a message explains better than a traceback."""

    exit_status = 1


class UsageError(OrchError):
    """The command line, or a file that it names, is wrong."""

    exit_status = 2


class BuildError(OrchError):
    """One build cannot be made; the others go on."""


class HostError(OrchError):
    """This machine cannot do the work, which says nothing about the build."""


class EvaluationError(OrchError):
    """The verifier cannot evaluate a model's own file, although the model may be valid."""


def explain(error: OrchError | OSError | MemoryError) -> str:
    if isinstance(error, MemoryError):
        return "this machine ran out of memory"
    if isinstance(error, OSError) and error.strerror:
        path = error.filename2 or error.filename
        return f"{path}: {error.strerror}" if path else error.strerror
    return str(error)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Adds `path` to an OSError that names no file, as those from a failed write do not."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise


def blames_host(output: str) -> bool:
    """Whether a failed program's output says that it lacked memory, disk space or a permission."""
    return re.search("|".join(_HOST_ERROR_PATTERNS), output, re.IGNORECASE) is not None

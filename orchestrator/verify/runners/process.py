"""Runs the driver as a child process."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from orchestrator.verify.runners.base import CannotRunError, Job
from orchestrator.verify.runners.launch import Launch, find_program


def run_launch(launch: Launch, job: Job) -> str:
    """Runs an emulator on this machine, and returns its exit message."""
    command = [*launch.wrapper, find_program(launch.program) or launch.program, *launch.arguments]
    with _group_that_ends_with_orch() as group:
        return _run(command, Path(os.devnull), job, job.driver.parent, group)


@contextlib.contextmanager
def _group_that_ends_with_orch() -> Iterator[int]:
    """A process group whose leader kills it when a pipe closes, as it does if orch is killed."""
    watch = ("/bin/sh", "-c", "read line; kill -KILL 0")
    with subprocess.Popen(watch, stdin=subprocess.PIPE, process_group=0) as leader:
        yield leader.pid


def run_process(command: Sequence[str | Path], job: Job, folder: Path | None = None) -> str:
    """Runs the command on the job's cases, and returns its exit message.

    That is the last line of its standard error, or else its exit status. It runs in the driver's
    temporary folder by default, so that a core dump gets cleaned up.
    """
    return _run(command, job.cases, job, folder or job.driver.parent)


def _run(
    command: Sequence[str | Path], source: Path, job: Job, folder: Path, group: int = 0
) -> str:
    """`group` is the process group to join. By default, the command gets its own."""
    # A file and not a pipe, which a process that the command leaves behind would keep open.
    log = job.results.with_name("errors")
    with source.open("rb") as cases, job.results.open("wb") as out, log.open("wb") as errors:
        try:
            process = subprocess.Popen(
                command,
                stdin=cases,
                stdout=out,
                stderr=errors,
                cwd=folder,
                process_group=None if sys.platform == "win32" else group,
            )
        except OSError as error:
            name = Path(command[0]).name
            raise CannotRunError(f"cannot start {name}: {error.strerror}") from error
    try:
        status = process.wait(job.deadline_seconds)
    except subprocess.TimeoutExpired:
        return out_of_time(job)
    finally:
        _end_group(process, group or process.pid)
    stderr = last_line(log.read_bytes())
    if status < 0:
        return f"{stderr} (killed by signal {-status})" if stderr else f"killed by signal {-status}"
    return stderr or f"exit status {status}"


def _end_group(process: subprocess.Popen[bytes], group: int) -> None:
    if sys.platform != "win32":
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGKILL)
    process.kill()
    process.wait()


def out_of_time(job: Job) -> str:
    return f"it had not finished after {job.deadline_seconds:.0f} s"


def last_line(output: bytes) -> str:
    return output.decode(errors="replace").strip().rpartition("\n")[2]

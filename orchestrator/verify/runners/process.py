"""Runs the driver as a child process."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from orchestrator.verify.runners.base import CannotRunError, Job
from orchestrator.verify.runners.launch import Launch, find_program


def run_launch(launch: Launch, job: Job) -> str:
    """Runs an emulator on this machine, and returns its exit message."""
    command = [find_program(launch.program) or launch.program, *launch.arguments]
    return _run(command, Path(os.devnull), job, job.driver.parent)


def run_process(command: Sequence[str | Path], job: Job, folder: Path | None = None) -> str:
    """Runs the command on the job's cases, and returns its exit message.

    That is the last line of its standard error, or else its exit status. It runs in the driver's
    temporary folder by default, so that a core dump gets cleaned up.
    """
    return _run(command, job.cases, job, folder or job.driver.parent)


def _run(command: Sequence[str | Path], source: Path, job: Job, folder: Path) -> str:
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
                process_group=None if sys.platform == "win32" else 0,
            )
        except OSError as error:
            name = Path(command[0]).name
            raise CannotRunError(f"cannot start {name}: {error.strerror}") from error
    try:
        status = process.wait(job.deadline_seconds)
    except subprocess.TimeoutExpired:
        return out_of_time(job)
    finally:
        _end_group(process)
    stderr = last_line(log.read_bytes())
    if status < 0:
        return f"{stderr} (killed by signal {-status})" if stderr else f"killed by signal {-status}"
    return stderr or f"exit status {status}"


def _end_group(process: subprocess.Popen[bytes]) -> None:
    if sys.platform != "win32":
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()


def out_of_time(job: Job) -> str:
    return f"it had not finished after {job.deadline_seconds:.0f} s"


def last_line(output: bytes) -> str:
    return output.decode(errors="replace").strip().rpartition("\n")[2]

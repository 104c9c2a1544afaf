"""Runs the driver as a child process."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from orchestrator.verify.runners.base import CannotRunError, Job


def run_process(command: Sequence[str | Path], job: Job) -> str:
    with job.cases.open("rb") as cases, job.results.open("wb") as results:
        try:
            finished = subprocess.run(
                command,
                stdin=cases,
                stdout=results,
                stderr=subprocess.PIPE,
                cwd=job.driver.parent,  # where a core dump is cleaned up
                timeout=job.deadline_seconds,
            )
        except subprocess.TimeoutExpired:
            return out_of_time(job)
        except OSError as error:
            raise CannotRunError(f"cannot start {command[0]}: {error.strerror}") from error
    status = finished.returncode
    ending = f"killed by signal {-status}" if status < 0 else f"exit status {status}"
    return last_line(finished.stderr) or ending


def out_of_time(job: Job) -> str:
    return f"it had not finished after {job.deadline_seconds:.0f} s"


def last_line(output: bytes) -> str:
    return output.decode(errors="replace").strip().rpartition("\n")[2]

"""Runs the driver under QEMU's user-mode emulator."""

import os
import re
import subprocess
from pathlib import Path

from orchestrator.target.model import Target
from orchestrator.verify.host import HostSystem, this_system
from orchestrator.verify.runners.base import (
    EMULATED_WORK_PER_SECOND,
    CannotRunError,
    Job,
    UnavailableError,
)
from orchestrator.verify.runners.cpus import qemu_cpu
from orchestrator.verify.runners.identity import find_qemu
from orchestrator.verify.runners.launch import Launch
from orchestrator.verify.runners.process import run_launch

SECONDS_TO_ANSWER = 30


class QemuRunner:
    name = "qemu"
    note = None
    least_work_per_second = EMULATED_WORK_PER_SECOND

    def check(self, target: Target) -> None:
        command = qemu_command(target)
        try:
            # QEMU sets up its CPU, and names any missing feature, before it loads the program.
            complaints = subprocess.run(
                [*command, os.devnull], capture_output=True, timeout=SECONDS_TO_ANSWER
            ).stderr.decode(errors="replace")
        except (OSError, subprocess.TimeoutExpired) as error:
            raise UnavailableError(
                f"{command[0]} does not work; install qemu-user again"
            ) from error
        if lacking := re.findall(r"TCG doesn't support requested feature: \S+\.(\S+)", complaints):
            raise CannotRunError(f"this QEMU lacks {', '.join(lacking)}; install 7.2 or later")

    def run(self, job: Job) -> str:
        return run_launch(qemu_launch(job), job)


def qemu_program(target: Target) -> str:
    """The QEMU that runs the target, installed or not. Raises CannotRunError if none does."""
    qemu_cpu(target)
    return f"qemu-{target.architecture}"


def qemu_launch(job: Job) -> Launch:
    arguments = ("-cpu", qemu_cpu(job.target), f"./{job.driver.name}", job.cases.name)
    return Launch(qemu_program(job.target), arguments, (job.driver, job.cases), 2 * job.case_bytes)


def qemu_command(target: Target) -> list[str]:
    cpu, name = qemu_cpu(target), f"qemu-{target.architecture}"
    if this_system() is not HostSystem.LINUX:
        raise CannotRunError("QEMU's user mode needs Linux; here the docker runner provides it")
    program = find_qemu(target.architecture)
    if not program:
        raise CannotRunError(f"{name} is not on the PATH; install qemu-user")
    return [str(Path(program).absolute()), "-cpu", cpu]

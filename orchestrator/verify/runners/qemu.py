"""Runs the driver under QEMU: in its user mode, or for a Cortex-M55 on an emulated board."""

import os
import re
import subprocess

from orchestrator.target.model import Target
from orchestrator.verify.host import HostSystem, this_system
from orchestrator.verify.runners.alignment import must_fault_if_unaligned
from orchestrator.verify.runners.base import (
    EMULATED_WORK_PER_SECOND,
    CannotRunError,
    Job,
    NotInstalledError,
    UnavailableError,
)
from orchestrator.verify.runners.board.launch import BOARD, QEMU_SYSTEM, board_launch, runs_on_board
from orchestrator.verify.runners.cpus import qemu_cpu
from orchestrator.verify.runners.launch import SECONDS_TO_ANSWER, Launch, find_program
from orchestrator.verify.runners.process import run_launch


class QemuRunner:
    name = "qemu"
    note = None
    least_work_per_second = EMULATED_WORK_PER_SECOND

    def check(self, target: Target) -> None:
        program = installed_qemu(target)
        if runs_on_board(target):
            if BOARD not in _output(program, "-M", "help"):
                raise NotInstalledError(f"this QEMU lacks the board {BOARD}; install 7.2 or later")
            return
        # QEMU sets up its CPU, and names any missing feature, before it loads the program.
        complaints = _output(program, "-cpu", qemu_cpu(target), os.devnull)
        if lacking := re.findall(r"TCG doesn't support requested feature: \S+\.(\S+)", complaints):
            raise NotInstalledError(f"this QEMU lacks {', '.join(lacking)}; install 7.2 or later")

    def run(self, job: Job) -> str:
        return run_launch(qemu_launch(job), job)


def qemu_program(target: Target) -> str:
    """The QEMU that runs the target, installed or not. Raises CannotRunError if none does."""
    if runs_on_board(target):
        if must_fault_if_unaligned(target) and "mve" in target.enabled_features:
            raise CannotRunError("QEMU does not fault on Helium's unaligned accesses")
        return QEMU_SYSTEM
    qemu_cpu(target)
    if must_fault_if_unaligned(target):
        raise CannotRunError("QEMU's user mode does not fault on an unaligned access")
    return f"qemu-{target.architecture}"


def qemu_launch(job: Job) -> Launch:
    if runs_on_board(job.target):
        return board_launch(job)
    arguments = ("-cpu", qemu_cpu(job.target), f"./{job.driver.name}", job.cases.name)
    return Launch(qemu_program(job.target), arguments, (job.driver, job.cases), 2 * job.case_bytes)


def installed_qemu(target: Target) -> str:
    """The path of `qemu_program` on this machine."""
    name = qemu_program(target)
    if name == QEMU_SYSTEM and this_system() is HostSystem.WINDOWS:
        # It would write the results as text, and change every byte that looks like a line's end.
        raise CannotRunError(f"{name} does not serve on Windows; the docker runner provides it")
    if name != QEMU_SYSTEM and this_system() is not HostSystem.LINUX:
        raise CannotRunError("QEMU's user mode needs Linux; here the docker runner provides it")
    program = find_program(name)
    if not program:
        raise NotInstalledError(f"{name} is not on the PATH; install {qemu_package(name)}")
    return program


def qemu_package(program: str) -> str:
    """Debian's package for a QEMU, given its name or its path."""
    return QEMU_SYSTEM if QEMU_SYSTEM in program else "qemu-user"


def _output(program: str, *arguments: str) -> str:
    try:
        finished = subprocess.run(
            [program, *arguments], capture_output=True, timeout=SECONDS_TO_ANSWER
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        advice = f"install {qemu_package(program)} again"
        raise UnavailableError(f"{program} does not work; {advice}") from error
    return (finished.stdout + finished.stderr).decode(errors="replace")

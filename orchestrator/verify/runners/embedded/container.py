"""Packs the unicorn emulator for a container, which has Debian's Python and unicorn but no orch."""

import zipfile
from pathlib import Path

import orchestrator
from orchestrator.verify.host import HostSystem
from orchestrator.verify.runners.base import Job
from orchestrator.verify.runners.embedded.alignment_hook import compile_hook
from orchestrator.verify.runners.embedded.runner import (
    EMULATOR,
    emulator_arguments,
    needs_alignment_hook,
)
from orchestrator.verify.runners.launch import Launch

PYTHON = "python3"
_MODULES = (
    "orchestrator/verify/driver/protocol.py",
    "orchestrator/verify/runners/embedded/emulator.py",
    "orchestrator/verify/runners/embedded/linux.py",
    "orchestrator/verify/runners/embedded/machines.py",
)
_MAIN = f"""
import runpy, sys
sys.stdin = open(sys.argv.pop(1))
runpy.run_module("{EMULATOR}", run_name="__main__")
"""
_MACHINES = ("x86_64", "aarch64")
"""The engine may be on another kind of machine than orch is."""


def unicorn_launch(job: Job) -> Launch:
    folder = job.driver.parent
    application = _pack(folder / "emulator.pyz")
    files = [application, job.driver, job.cases]
    if needs_alignment_hook(job.target):
        files += [compile_hook(folder, HostSystem.LINUX, each, each) for each in _MACHINES]
    arguments = ("-I", application.name, job.cases.name, *emulator_arguments(job))
    memory_bytes = 2 * (job.case_bytes + job.driver.stat().st_size)
    return Launch(PYTHON, arguments, tuple(files), memory_bytes)


def _pack(path: Path) -> Path:
    root = Path(orchestrator.__file__).parents[1]
    packages = {parent for module in _MODULES for parent in Path(module).parents[:-1]}
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("__main__.py", _MAIN)
        for package in sorted(packages):
            archive.writestr(f"{package.as_posix()}/__init__.py", "")
        for module in _MODULES:
            archive.writestr(module, (root / module).read_bytes())
    return path

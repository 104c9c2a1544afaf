"""Runs the driver in unicorn or wasmtime, which pip installs, in a process of its own."""

import json
import platform
import sys
from importlib.util import find_spec

from orchestrator.errors import BuildError
from orchestrator.target.model import Architecture, Target
from orchestrator.verify.host import this_architecture, this_system
from orchestrator.verify.runners.alignment import must_fault_if_unaligned
from orchestrator.verify.runners.base import (
    EMULATED_WORK_PER_SECOND,
    INVALID_MODULE,
    CannotRunError,
    Job,
    NotInstalledError,
)
from orchestrator.verify.runners.board.launch import runs_on_board
from orchestrator.verify.runners.cpus import name_features, needed_features, qemu_cpu
from orchestrator.verify.runners.embedded.alignment_hook import HOOK_FILE, compile_hook
from orchestrator.verify.runners.process import run_process

EMULATOR = "orchestrator.verify.runners.embedded.emulator"
_UNICORN = (sys.executable, "-m", EMULATOR)
_WASMTIME = (sys.executable, "-m", "orchestrator.verify.runners.embedded.webassembly")
_X86_AFTER_SSE2 = {"sse3", "ssse3", "sse4.1", "sse4.2", "popcnt", "sahf"}
_EMULATED = _X86_AFTER_SSE2 | {"neon", "vfp3", "vfp4", "hwdiv-arm", "fp-armv8"}
_EMULATED |= {"dotprod", "fullfp16", "complxnum", "sha3", "pauth", "fptoint"}  # on AArch64


class EmbeddedRunner:
    name = "embedded"
    note = None
    least_work_per_second = EMULATED_WORK_PER_SECOND / 4

    def check(self, target: Target) -> None:
        if target.architecture is not Architecture.WASM32:
            unicorn_cpu(target)
        elif not find_spec("wasmtime"):
            raise NotInstalledError("the extra orch[wasm] is missing; pip install wasmtime")

    def run(self, job: Job) -> str:
        if job.target.architecture is Architecture.WASM32:
            return run_in_wasmtime(job)
        return run_in_unicorn(job)


def run_in_unicorn(job: Job, *options: str) -> str:
    """`options` are for emulator.py."""
    if needs_alignment_hook(job.target):
        compile_hook(job.driver.parent, this_system(), this_architecture(), platform.machine())
    return run_process([*_UNICORN, *emulator_arguments(job), *options], job)


def emulator_arguments(job: Job) -> list[str]:
    """For emulator.py, when it runs in the driver's folder."""
    from orchestrator.binary.image import elf_load_map  # lief is slow to import

    target = job.target
    machine = "thumb" if target.is_thumb else target.architecture
    load_map = json.dumps(elf_load_map(job.driver))
    aligned = ["--aligned", HOOK_FILE] if needs_alignment_hook(target) else []
    return [machine, unicorn_cpu(target), job.driver.name, load_map, *aligned]


def needs_alignment_hook(target: Target) -> bool:
    """Of unicorn's CPUs, only the Cortex-M0 faults on an unaligned access by itself."""
    return must_fault_if_unaligned(target) and unicorn_cpu(target) != "cortex-m0"


def run_in_wasmtime(job: Job, *counting: str) -> str:
    """`counting` is webassembly.py's optional argument."""
    features = ",".join(job.target.enabled_features)
    exit_message = run_process([*_WASMTIME, features, job.driver, *counting], job)
    if exit_message.startswith(INVALID_MODULE):
        raise BuildError(exit_message)
    return exit_message


def unicorn_x86_features(target: Target) -> frozenset[str]:
    """The features, of those that variants test for, that unicorn's CPU for the target reports."""
    return frozenset(_X86_AFTER_SSE2 if unicorn_cpu(target) == "nehalem" else {"sse3", "sahf"})


def unicorn_cpu(target: Target) -> str:
    """A model in machines.py. Raises CannotRunError if none runs the target."""
    needed = needed_features(target)
    if target.architecture.is_riscv:
        return _riscv(target, needed)
    if lacking := needed - _EMULATED:
        raise CannotRunError(f"unicorn does not emulate {name_features(lacking)}")
    if target.is_thumb:
        return _cortex_m(target)
    return "nehalem" if needed & _X86_AFTER_SSE2 else qemu_cpu(target).partition(",")[0]


def _riscv(target: Target, needed: frozenset[str]) -> str:
    if lacking := needed - {"m", "c", "f", "d"}:
        raise CannotRunError(f"unicorn does not emulate {name_features(lacking)}")
    if target.architecture is not Architecture.RISCV32:
        raise CannotRunError("orch runs only 32-bit RISC-V in unicorn")
    return "imafdc" if "f" in needed else "imac"


def _cortex_m(target: Target) -> str:
    if runs_on_board(target):
        raise CannotRunError("unicorn emulates no Cortex-M beyond the M7 and the M33")
    features = target.enabled_features
    if features & {"armv8-m.main", "armv8-m.base"}:
        return "cortex-m33"
    if features & {"armv6-m", "armv6s-m"}:
        return "cortex-m0"
    if not features & {"dsp", "fpregs"}:
        return "cortex-m3"
    return "cortex-m7" if features & {"fp64", "fp-armv8d16sp"} else "cortex-m4"

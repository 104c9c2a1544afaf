"""Runs the driver in unicorn or wasmtime, which pip installs, in a process of its own."""

import json
import sys
from importlib.util import find_spec

from orchestrator.errors import BuildError
from orchestrator.target.model import Architecture, Target
from orchestrator.verify.runners.base import (
    EMULATED_WORK_PER_SECOND,
    INVALID_MODULE,
    CannotRunError,
    Job,
)
from orchestrator.verify.runners.cpus import name_features, needed_features, qemu_cpu
from orchestrator.verify.runners.process import run_process

_UNICORN = (sys.executable, "-m", "orchestrator.verify.runners.embedded.emulator")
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
            _unicorn_cpu(target)
        elif not find_spec("wasmtime"):
            raise CannotRunError("the extra orch[wasm] is missing; pip install wasmtime")

    def run(self, job: Job) -> str:
        if job.target.architecture is Architecture.WASM32:
            return run_in_wasmtime(job)
        return run_in_unicorn(job)


def run_in_unicorn(job: Job, *counting: str) -> str:
    """`counting` is emulator.py's optional argument."""
    from orchestrator.binary.image import elf_load_map  # lief is slow to import

    target = job.target
    machine = "thumb" if target.is_thumb else target.architecture
    load_map = json.dumps(elf_load_map(job.driver))
    cpu = _unicorn_cpu(target)
    return run_process([*_UNICORN, machine, cpu, job.driver, load_map, *counting], job)


def run_in_wasmtime(job: Job, *counting: str) -> str:
    """`counting` is webassembly.py's optional argument."""
    features = ",".join(job.target.enabled_features)
    exit_message = run_process([*_WASMTIME, features, job.driver, *counting], job)
    if exit_message.startswith(INVALID_MODULE):
        raise BuildError(exit_message)
    return exit_message


def unicorn_x86_features(target: Target) -> frozenset[str]:
    """The features, of those that variants test for, that unicorn's CPU for the target reports."""
    return frozenset(_X86_AFTER_SSE2 if _unicorn_cpu(target) == "nehalem" else {"sse3", "sahf"})


def _unicorn_cpu(target: Target) -> str:
    needed = needed_features(target)
    if lacking := needed - _EMULATED:
        raise CannotRunError(f"unicorn does not emulate {name_features(lacking)}")
    if target.is_thumb:
        return _cortex_m(target.enabled_features)
    return "nehalem" if needed & _X86_AFTER_SSE2 else qemu_cpu(target).partition(",")[0]


def _cortex_m(features: frozenset[str]) -> str:
    has_double, is_version_8 = "fp64" in features, "armv8-m.main" in features
    if "armv8.1-m.main" in features or (is_version_8 and has_double):
        raise CannotRunError("unicorn emulates only Cortex-M4, M7 and M33")
    if is_version_8:
        return "cortex-m33"
    return "cortex-m7" if has_double or "fp-armv8d16sp" in features else "cortex-m4"

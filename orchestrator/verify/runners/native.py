"""Runs the driver directly."""

import platform
import sys
from collections.abc import Sequence

from orchestrator.codegen.llvm import host_features
from orchestrator.target.cpuid import tested_features
from orchestrator.target.model import ObjectFormat, Target
from orchestrator.verify.runners.base import CannotRunError, Job
from orchestrator.verify.runners.cpus import name_features, needed_features
from orchestrator.verify.runners.process import run_process

_MACHINES = {"amd64": "x86_64", "arm64": "aarch64", "armv7l": "arm", "armv8l": "arm"}
_FORMATS = {"darwin": ObjectFormat.MACHO, "win32": ObjectFormat.COFF}


class NativeRunner:
    name = "native"
    note = None
    least_work_per_second = 2e7

    def check(self, target: Target) -> None:
        if sys.platform != "linux":
            raise CannotRunError("it needs Linux")
        if shortfall := _cpu_shortfall(target):
            raise CannotRunError(shortfall)

    def run(self, job: Job) -> str:
        return run_process([job.driver], job)


def runs_natively(target: Target) -> bool:
    """Whether this machine's programs can link the target's code, and its CPU execute it."""
    # ELF counts everywhere, so that the default targets select something on any system.
    is_own_format = target.object_format in (ObjectFormat.ELF, _FORMATS.get(sys.platform))
    is_mobile = "android" in target.triple or "-ios" in target.triple
    return is_own_format and not is_mobile and _cpu_shortfall(target) is None


def native_variant(variants: Sequence[Target]) -> Target:
    """The one that a library should choose on this machine."""
    return next((v for v in variants if tested_features(v) <= _present()), variants[-1])


def _present() -> set[str]:
    return {feature for feature, is_present in host_features().items() if is_present}


def _cpu_shortfall(target: Target) -> str | None:
    machine = platform.machine().lower()
    if _MACHINES.get(machine, machine) != target.architecture:
        return f"this CPU is not {target.architecture}"
    if target.is_thumb:
        return "this CPU is not a Cortex-M"
    lacking = needed_features(target) - _present()
    if lacking:
        return f"this CPU lacks {name_features(lacking)}, so run `orch verify` on one that has it"
    return None

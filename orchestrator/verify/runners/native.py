"""Runs the driver directly on this machine's CPU."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from orchestrator.codegen.builder.llvm import host_features
from orchestrator.target.feature_tests import best_variant
from orchestrator.target.model import Architecture, Target
from orchestrator.verify.host import HostSystem, is_own_target, this_architecture, this_system
from orchestrator.verify.runners.base import CannotRunError, Job
from orchestrator.verify.runners.cpus import FAMILIES, name_features, needed_features
from orchestrator.verify.runners.process import run_process


@dataclass
class NativeRunner:
    system: HostSystem = field(default_factory=this_system)
    name: str = "native"
    note: None = None
    least_work_per_second: float = 2e7

    def check(self, target: Target) -> None:
        if shortfall := _cpu_shortfall(target) or _system_shortfall(self.system, target):
            raise CannotRunError(shortfall)

    def run(self, job: Job) -> str:
        return run_process([job.driver], job)


def runs_natively(target: Target) -> bool:
    """Whether this CPU can run the target, and it is for this system, Linux or bare metal."""
    # Linux counts everywhere, so that most recipes select something on any system.
    is_own = is_own_target(this_system(), target) or is_own_target(HostSystem.LINUX, target)
    return (is_own or target.is_bare_metal) and _cpu_shortfall(target) is None


def native_variant(variants: Sequence[Target]) -> Target:
    """The one that a library should choose on this machine."""
    return best_variant(variants, present_features()) or variants[-1]


def present_features() -> frozenset[str]:
    """The features of this machine's CPU, which must be of an architecture that orch knows."""
    more = FAMILIES[Architecture(this_architecture())].more_host_features()
    return more.union(feature for feature, is_present in host_features().items() if is_present)


def _system_shortfall(system: HostSystem, target: Target) -> str | None:
    if system is HostSystem.OTHER:
        return "it needs Linux, macOS or Windows"
    if system is HostSystem.WINDOWS and target.architecture is not Architecture.X86_64:
        return "on Windows it needs x86-64"
    # On Apple silicon, code for other systems may use x18, which macOS clears when it likes.
    if system is HostSystem.MACOS and not is_own_target(system, target):
        return "macOS runs only targets for macOS"
    return None


def _cpu_shortfall(target: Target) -> str | None:
    if this_architecture() != target.architecture:
        return f"this CPU is not {target.architecture}"
    if target.is_thumb:
        return "this CPU is not a Cortex-M"
    lacking = needed_features(target) - present_features()
    if lacking:
        return f"this CPU lacks {name_features(lacking)}, so run `orch verify` on one that has it"
    return None

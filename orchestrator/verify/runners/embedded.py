"""Runs the driver in unicorn, which pip installs, in a process of its own."""

import sys

from orchestrator.target.model import Target
from orchestrator.verify.runners.base import EMULATED_WORK_PER_SECOND, CannotRunError, Job
from orchestrator.verify.runners.cpus import name_features, needed_features, qemu_cpu
from orchestrator.verify.runners.process import run_process

_EMULATOR = (sys.executable, "-m", "orchestrator.verify.runners.emulator")
_X86_AFTER_SSE2 = {"sse3", "ssse3", "sse4.1", "sse4.2", "popcnt", "sahf"}
_EMULATED = _X86_AFTER_SSE2 | {"neon", "vfp3", "vfp4", "hwdiv-arm", "fp-armv8"}


class EmbeddedRunner:
    name = "embedded"
    least_work_per_second = EMULATED_WORK_PER_SECOND / 4

    def check(self, target: Target) -> None:
        if lacking := needed_features(target) - _EMULATED:
            raise CannotRunError(f"unicorn does not emulate {name_features(lacking)}")

    def run(self, job: Job) -> str:
        model = qemu_cpu(job.target).partition(",")[0]
        if needed_features(job.target) & _X86_AFTER_SSE2:
            model = "nehalem"
        return run_process([*_EMULATOR, job.target.architecture, model, job.driver], job)

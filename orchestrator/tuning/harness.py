"""Where plans for one product are compiled, checked and timed. It runs their code, so it belongs in
a worker."""

import faulthandler
import itertools
import os
import resource
import shutil
import signal
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from orchestrator.bench.native import Library, NativeCall, link_library
from orchestrator.bench.timer import Timer, compile_trampoline
from orchestrator.binary.inspect import ObjectFacts, inspect_for
from orchestrator.codegen.compile import compile_plans
from orchestrator.planner.plan import MatmulPlan
from orchestrator.tuning.jobs import Job
from orchestrator.tuning.operands import Answer, Operands

Name = TypeVar("Name")


@dataclass(frozen=True)
class Candidate:
    plan: MatmulPlan
    library: Path
    measured: ObjectFacts


class Harness:
    def __init__(self, job: Job, folder: Path) -> None:
        self._job, self._symbol = job, job.routine.symbol
        self._paths = (folder / f"{number}.so" for number in itertools.count())
        self._timer = Timer(job.target, folder)
        self._checked = Operands(job)
        self._answer = Answer(self._checked)
        arguments = len(self._checked.arguments)
        self._trampoline = compile_trampoline(arguments, job.target, next(self._paths))

    def compile(self, plan: MatmulPlan) -> Candidate:
        target, library = self._job.target, next(self._paths)
        code = compile_plans({self._symbol: plan}, target)
        library.with_suffix(".o").write_bytes(code)
        link_library(library.with_suffix(".o"), library)
        return Candidate(plan, library, inspect_for(target, code))

    def fault_of(self, candidate: Candidate) -> str | None:
        """Runs it once, in a child process, which keeps a crash and all its writes to itself."""
        if not (child := os.fork()):
            is_right = False
            try:
                faulthandler.disable()
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                if candidate.plan.packing:
                    self._checked.pack(candidate.plan.packing)
                arguments = np.array(self._checked.arguments, np.uintp)
                self._timer.run(self._load(candidate, arguments))
                is_right = self._answer.is_met()
            finally:
                os._exit(0 if is_right else 1)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status < 0:
            return f"crashed ({signal.strsignal(-status)})"
        return "gave a wrong answer" if status else None

    def race(
        self, candidates: Mapping[Name, Candidate], rounds: int, placement: int = 0
    ) -> dict[Name, float]:
        """Each one's best time in nanoseconds."""
        operands = Operands(self._job, placement)
        arguments = np.array(operands.arguments, np.uintp)
        calls = {name: self._load(each, arguments) for name, each in candidates.items()}
        return self._timer.best_times(calls, rounds)

    def _load(self, candidate: Candidate, arguments: np.ndarray) -> NativeCall:
        """A new copy each time, so that no plan owes its time to one lucky address."""
        library = Library(shutil.copyfile(candidate.library, next(self._paths)))
        direct = library.call(self._symbol, *map(int, arguments))
        if self._trampoline:
            return self._trampoline.call("spread", direct.function, arguments.ctypes.data)
        return direct

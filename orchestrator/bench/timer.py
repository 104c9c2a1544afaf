"""Times C functions against each other, each called from the same C loop."""

import ctypes
import math
import time
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import TypeVar

from orchestrator.bench.native import Library, NativeCall, compile_library
from orchestrator.dtypes import RECIPE_TYPES, DType
from orchestrator.target.model import Target

ROUNDS = 21
ROUND_NANOSECONDS = 400_000
_CALIBRATION_ROUNDS = 2
_TIME_LIMIT_SECONDS = 30
_PEAK_STEPS = 4096
MOST_ARGUMENTS = 5
_Arguments = ctypes.c_size_t * MOST_ARGUMENTS

Name = TypeVar("Name")


class Timer:
    def __init__(self, target: Target, folder: Path) -> None:
        """Compiles its loops into `folder`."""
        self._facts = target.facts
        # To reach the peak, there must be as many independent chains as the FMA latency times the
        # number of FMA units. That is at most 12 on current CPUs with 16 registers, or 24 with 32.
        self._chains = 24 if target.facts.register_count >= 32 else 12
        macros = {
            f"VECTOR_{dtype}": target.facts.lanes(dtype) * dtype.size for dtype in RECIPE_TYPES
        }
        macros |= {"CHAINS": self._chains, "STEPS": _PEAK_STEPS}
        source = "".join(f"#define {name} {value}\n" for name, value in macros.items())
        source += files(__package__).joinpath("timer.c").read_text("utf-8")
        self._library = Library(compile_library(source, target, folder / "timer.so"))
        self._repeat = self._library.functions.repeat
        self._repeat.argtypes = (ctypes.c_size_t, _Arguments, ctypes.c_size_t)
        self._repeat.restype = None

    def run(self, call: NativeCall, times: int = 1) -> float:
        """Nanoseconds a call."""
        arguments = _Arguments(*call.arguments)
        start = time.perf_counter_ns()
        self._repeat(call.function, arguments, times)
        return (time.perf_counter_ns() - start) / times

    def best_times(self, calls: Mapping[Name, NativeCall]) -> dict[Name, float]:
        """Each call's best time in nanoseconds. The calls take turns, so that noise affects all
        alike."""
        deadline = time.monotonic() + _TIME_LIMIT_SECONDS
        best = {name: self.run(call) for name, call in calls.items()}
        # The cost of entering C from Python distorts a short round, so the first rounds serve to
        # find how many calls fill one.
        for _ in range(_CALIBRATION_ROUNDS + ROUNDS):
            if time.monotonic() > deadline:
                break
            for name, call in calls.items():
                times = math.ceil(ROUND_NANOSECONDS / best[name])
                best[name] = min(best[name], self.run(call, times))
        return best

    def best_times_and_peak(
        self, calls: Mapping[Name, NativeCall], dtype: DType
    ) -> tuple[dict[Name, float], float]:
        """Returns `best_times`, and the peak GFLOP/s of multiply-adds on registers. The peak is
        measured in turn with the calls, and so at the same clock speed."""
        peak: dict[Name | None, NativeCall] = {None: self._library.call(f"peak_{dtype}")}
        times = self.best_times(peak | dict(calls))
        flops = 2 * self._facts.lanes(dtype) * self._chains * _PEAK_STEPS
        return {name: times[name] for name in calls}, flops / times[None]

"""Times C functions against each other, each called from the same C loop."""

import ctypes
import math
import time
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import TypeVar

from orchestrator.bench.native import Call, Library, compile_library
from orchestrator.dtypes import RECIPE_TYPES, DType
from orchestrator.target.model import Target

ROUNDS = 21
ROUND_NANOSECONDS = 400_000
_CALIBRATION_ROUNDS = 2
_PATIENCE_SECONDS = 30
_PEAK_STEPS = 4096
MOST_ARGUMENTS = 5
_Arguments = ctypes.c_size_t * MOST_ARGUMENTS

Name = TypeVar("Name")


class Timer:
    def __init__(self, target: Target, folder: Path) -> None:
        """Compiles its loops into `folder`."""
        self._facts = target.facts
        # A multiply-add's latency times the units that do them is at most 12 on current CPUs
        # with 16 registers, and 24 on those with 32.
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

    def run(self, call: Call, times: int = 1) -> float:
        """Nanoseconds a call."""
        arguments = _Arguments(*call.arguments)
        start = time.perf_counter_ns()
        self._repeat(call.function, arguments, times)
        return (time.perf_counter_ns() - start) / times

    def race(self, calls: Mapping[Name, Call]) -> dict[Name, float]:
        """Each call's best nanoseconds. They take turns, so that a slow spell hits all alike."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        best = {name: self.run(call) for name, call in calls.items()}
        # Entering C from Python inflates a short round, so the first rounds only size the later.
        for _ in range(_CALIBRATION_ROUNDS + ROUNDS):
            if time.monotonic() > deadline:
                break
            for name, call in calls.items():
                times = math.ceil(ROUND_NANOSECONDS / best[name])
                best[name] = min(best[name], self.run(call, times))
        return best

    def race_with_peak(
        self, calls: Mapping[Name, Call], dtype: DType
    ) -> tuple[dict[Name, float], float]:
        """Also the GFLOP/s of multiply-adds that touch no memory, at the same clock speed."""
        entrants: dict[Name | None, Call] = {None: self._library.call(f"peak_{dtype}")}
        times = self.race(entrants | dict(calls))
        flops = 2 * self._facts.lanes(dtype) * self._chains * _PEAK_STEPS
        return {name: times[name] for name in calls}, flops / times[None]

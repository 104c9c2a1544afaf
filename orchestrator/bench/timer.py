"""Times C functions against each other, each called from a copy of one C loop."""

import ctypes
import math
import shutil
import time
from collections.abc import Callable, Mapping
from importlib.resources import files
from pathlib import Path
from typing import TypeVar

from orchestrator.bench.native import Library, NativeCall, compile_library
from orchestrator.dtypes import KERNEL_TYPES, DType
from orchestrator.target.model import CpuFacts, Target

ROUNDS = 21
ROUND_NANOSECONDS = 400_000
_TIME_LIMIT_SECONDS = 30
_PEAK_STEPS = 4096
MOST_ARGUMENTS = 5
_Arguments = ctypes.c_size_t * MOST_ARGUMENTS

Name = TypeVar("Name")


def compile_trampoline(arguments: int, target: Target, output: Path) -> Library | None:
    """For a function with more arguments than the timer passes; otherwise None. Its function
    `spread` takes that function and an array of the arguments."""
    if arguments <= MOST_ARGUMENTS:
        return None
    types = ", ".join(["void *"] * arguments)
    values = ", ".join(f"p[{position}]" for position in range(arguments))
    source = f"void spread(void (*f)({types}), void **p) {{ f({values}); }}"
    return Library(compile_library(source, target, output))


def compile_timer(target: Target, output: Path) -> Path:
    macros = {f"VECTOR_{dtype}": target.facts.lanes(dtype) * dtype.size for dtype in KERNEL_TYPES}
    macros |= {"CHAINS": _chains(target.facts), "STEPS": _PEAK_STEPS}
    source = "".join(f"#define {name} {value}\n" for name, value in macros.items())
    source += files(__package__).joinpath("timer.c").read_text("utf-8")
    return compile_library(source, target, output)


def _chains(facts: CpuFacts) -> int:
    """To reach the peak, there must be as many independent chains as the FMA latency times the
    number of FMA units. That is at most 12 on current CPUs with 16 registers, or 24 with 32."""
    return 24 if facts.register_count >= 32 else 12


class Timer:
    def __init__(self, target: Target, folder: Path) -> None:
        """Compiles its loops into `folder`."""
        self._facts = target.facts
        self._path = compile_timer(target, folder / "timer.so")
        self._library = Library(self._path)
        self._loops: dict[int, Callable[..., None]] = {}

    def _loop(self, function: int) -> Callable[..., None]:
        """Each function gets its own copy of the loop. If one call instruction served several, a
        CPU might predict one of them sooner than the others: on Zen 3, by three cycles."""
        if function not in self._loops:
            copy = shutil.copy(self._path, self._path.with_stem(f"timer-{len(self._loops)}"))
            loop = self._loops[function] = Library(Path(copy)).functions.repeat
            loop.argtypes, loop.restype = (ctypes.c_size_t, _Arguments, ctypes.c_size_t), None
        return self._loops[function]

    def run(self, call: NativeCall, times: int = 1) -> float:
        """Nanoseconds a call."""
        loop, arguments = self._loop(call.function), _Arguments(*call.arguments)
        start = time.perf_counter_ns()
        loop(call.function, arguments, times)
        return (time.perf_counter_ns() - start) / times

    def best_times(
        self, calls: Mapping[Name, NativeCall], rounds: int = ROUNDS
    ) -> dict[Name, float]:
        """Each call's best time in nanoseconds. The calls take turns, so that noise affects all
        alike."""
        deadline = time.monotonic() + _TIME_LIMIT_SECONDS
        best = {name: self._warm_up(call) for name, call in calls.items()}
        for _ in range(rounds):
            if time.monotonic() > deadline:
                break
            for name, call in calls.items():
                best[name] = min(best[name], self._round(call, best[name]))
        return best

    def _warm_up(self, call: NativeCall) -> float:
        """A first call's time is mostly that of entering C, unless the call is long. So two more
        rounds find how many calls fill one."""
        estimate = self.run(call)
        if estimate < ROUND_NANOSECONDS:
            estimate = self._round(call, self._round(call, estimate))
        return estimate

    def _round(self, call: NativeCall, estimate: float) -> float:
        return self.run(call, math.ceil(ROUND_NANOSECONDS / estimate))

    def best_times_and_peak(
        self, calls: Mapping[Name, NativeCall], dtype: DType
    ) -> tuple[dict[Name, float], float]:
        """Returns `best_times`, and the peak GFLOP/s of multiply-adds on registers. The peak is
        measured in turn with the calls, and so at the same clock speed."""
        peak: dict[Name | None, NativeCall] = {None: self._library.call(f"peak_{dtype}")}
        times = self.best_times(peak | dict(calls))
        products = self._facts.lanes(dtype)
        if dtype is DType.I8:
            products = self._library.functions.products_i8()
        flops = 2 * products * _chains(self._facts) * _PEAK_STEPS
        return {name: times[name] for name in calls}, flops / times[None]

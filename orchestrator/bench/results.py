"""The results of `orch bench`. The field names are the keys of its JSON."""

from typing import Any

from orchestrator.manifest import Record


class KernelTiming(Record):
    name: str
    symbol: str
    spec: dict[str, Any]
    count: int | None
    """The run-time size that it was called with, if it takes one."""
    strategy: str
    tile: str
    ns_per_call: float
    gflops: float
    peak_gflops: float
    share_of_peak: float
    plain_c_ns_per_call: float
    speedup: float


class ProgramTiming(Record):
    name: str
    symbol: str
    ns_per_call: float
    gflops: float
    peak_gflops: float
    share_of_peak: float


class BuildTiming(Record):
    id: str
    kernels: list[KernelTiming]
    programs: list[ProgramTiming]


class LeftOut(Record):
    id: str
    reason: str


class Timings(Record):
    builds: list[BuildTiming]
    left_out: list[LeftOut]

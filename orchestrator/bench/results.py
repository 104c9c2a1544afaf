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
    tuned: bool
    ns_per_call: float
    gflops: float
    peak_gflops: float
    share_of_peak: float
    plain_c_ns_per_call: float
    speedup: float


class ProgramTiming(Record):
    name: str
    symbol: str
    frames: int | None
    """In each call, if it is a stream."""
    tuned_functions: list[str]
    ns_per_call: float
    gflops: float
    peak_gflops: float
    share_of_peak: float


class BuildTiming(Record):
    id: str
    kernels: list[KernelTiming]
    programs: list[ProgramTiming]


class FunctionCount(Record):
    name: str
    symbol: str
    instructions: int
    """Of one call, in the build's `unit`."""
    helper_instructions: int
    """The part of them that is in soft-float routines."""


class ProgramCount(FunctionCount):
    frames: int | None
    """In each call, if it is a stream."""
    tuned_functions: list[str]
    instructions_by_function: dict[str, int]
    """For it and its internal functions, by symbol. Empty unless the library is ELF."""


class KernelCount(FunctionCount):
    spec: dict[str, Any]
    count: int | None
    """The run-time size that it was called with, if it takes one."""
    strategy: str
    tile: str
    tuned: bool
    vector_multiply_adds: int | None
    """The fewest that the product needs. None for a reduction."""
    instructions_per_multiply_add: float | None


class BuildCount(Record):
    id: str
    variant: str | None
    """The one that was counted, if the target has variants."""
    emulator: str
    unit: str
    """`instructions`, or for WebAssembly wasmtime's `fuel`."""
    kernels: list[KernelCount]
    programs: list[ProgramCount]


class LeftOut(Record):
    id: str
    reason: str


class Results(Record):
    builds: list[BuildTiming]
    """Those that were timed."""
    counts: list[BuildCount]
    left_out: list[LeftOut]

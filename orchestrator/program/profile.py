"""What `uint64_t *counters` means, with `gen_hlo_profile_printer_data`.

There is one counter for each step of the graph, in its order. A call adds the ticks that it spent
to the counters; it never clears them. Profiling does not change how steps are fused: steps that
run as one are counted under one of them, which is the matmul if there is one, and else the last.
That counter also has their FLOPs. The counters of the others stay as they are, and so do those of
steps that need no code: views, constant steps and steps that no output depends on.

A tick is one of `rdtsc` on x86-64 and of `cntvct_el0` on AArch64. On the other architectures, user
code cannot rely on a counter. There the object calls `uint64_t <program's symbol>_clock(void)`,
which the user defines, so that a missing clock is an error when linking. Every target's header
declares it.
"""

from typing import NamedTuple


class Counter(NamedTuple):
    name: str
    """The step's."""
    flops: int
    """Of all the steps that it counts, for one call."""
    counted_in: int | None
    """The index of the counter that has this step's ticks; None if the step needs no code."""


def clock_symbol(program_symbol: str) -> str:
    return f"{program_symbol}_clock"

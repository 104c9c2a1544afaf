"""How fast a CPU runs its instructions, as far as the cost model needs to know.

A target's file names its profile with `core`, and gives the sizes of its caches.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Core:
    """A kind of core, not one product. Its numbers only have to rank the plans for a shape."""

    name: str
    multiply_adds_per_cycle: float
    vector_operations_per_cycle: float
    """Multiply-adds and shuffles together."""
    shuffles_per_cycle: float
    loads_per_cycle: float
    stores_per_cycle: float
    instructions_per_cycle: float
    extra_cycles_per_instruction: float
    """The busiest unit sets the pace, but no core hides the other units' work entirely."""
    multiply_add_latency: int
    load_stall_cycles: float
    """What is lost each time that multiply-adds give way to loads and then wait for them."""
    loop_cycles: float
    """To move a loop's pointers and branch back."""
    reorder_window: int
    """The instructions across which it overlaps one tile's sums with the next tile's."""
    store_queue_bytes: int
    store_stall_cycles: float
    """What each store costs that comes in one burst with more than the queue holds."""
    fetch_cycles_per_instruction: float
    """What each instruction of a tile's code costs once in a call, for being fetched. It keeps the
    planner from trading much code for little speed on a small core, which often runs from flash."""


OUT_OF_ORDER = Core(
    "out-of-order",
    multiply_adds_per_cycle=2,
    vector_operations_per_cycle=2.7,
    shuffles_per_cycle=1.5,
    # There are two load units, but they are never both busy while the multipliers are.
    loads_per_cycle=1.8,
    stores_per_cycle=1,
    instructions_per_cycle=5,
    extra_cycles_per_instruction=0.08,
    multiply_add_latency=4,
    load_stall_cycles=0,
    loop_cycles=0,
    reorder_window=128,
    store_queue_bytes=1024,
    store_stall_cycles=2,
    fetch_cycles_per_instruction=0,
)
IN_ORDER = Core(
    "in-order",
    multiply_adds_per_cycle=1,
    vector_operations_per_cycle=1,
    shuffles_per_cycle=1,
    loads_per_cycle=1,
    stores_per_cycle=1,
    instructions_per_cycle=2,
    extra_cycles_per_instruction=0.5,
    multiply_add_latency=4,
    load_stall_cycles=1,
    loop_cycles=2,
    reorder_window=1,
    # Its stores never get ahead of the arithmetic, so they do not pile up.
    store_queue_bytes=0,
    store_stall_cycles=0,
    fetch_cycles_per_instruction=0.2,
)
CORES = {core.name: core for core in (OUT_OF_ORDER, IN_ORDER)}


@dataclass(frozen=True)
class LineCost:
    """The cycles for bringing one line into L1."""

    transfer: float
    stall: float
    """If no prefetcher has asked for it in time."""


@dataclass(frozen=True)
class Caches:
    """The data caches of one core. A size of 0 means that there is no such cache."""

    l1_bytes: int = 32 * 1024
    l2_bytes: int = 256 * 1024

    # A target's file does not set the rest. They are the less favourable figures of common CPUs.
    l1_ways: int = 8
    from_l2: LineCost = LineCost(2.5, 0.3)
    from_memory: LineCost = LineCost(8, 4)
    """From anywhere beyond L2."""
    first_tlb_pages: int = 64
    second_tlb_pages: int = 1024
    page_walk_cycles: float = 10

    def fits_l1(self, size: float) -> bool:
        """Without a cache nothing can miss, so then everything counts as fitting."""
        return self.l1_bytes == 0 or size <= self.l1_bytes

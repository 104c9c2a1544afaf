"""Instruction counts by execution unit, and the cycles that a core needs for them."""

from dataclasses import dataclass

from orchestrator.target.core import Core


@dataclass(frozen=True)
class Work:
    arithmetic: float = 0
    loads: float = 0
    shuffles: float = 0
    stores: float = 0

    def __add__(self, other: "Work") -> "Work":
        return Work(
            self.arithmetic + other.arithmetic,
            self.loads + other.loads,
            self.shuffles + other.shuffles,
            self.stores + other.stores,
        )

    def __mul__(self, times: float) -> "Work":
        return Work(
            self.arithmetic * times, self.loads * times, self.shuffles * times, self.stores * times
        )

    @property
    def instructions(self) -> float:
        return self.arithmetic + self.loads + self.shuffles + self.stores

    def cycles(self, core: Core) -> float:
        """If no instruction has to wait for another's result."""
        busiest_unit = max(
            self.arithmetic / core.multiply_adds_per_cycle,
            (self.arithmetic + self.shuffles) / core.vector_operations_per_cycle,
            self.shuffles / core.shuffles_per_cycle,
            self.loads / core.loads_per_cycle,
            self.stores / core.stores_per_cycle,
            self.instructions / core.instructions_per_cycle,
        )
        return busiest_unit + core.extra_cycles_per_instruction * self.instructions

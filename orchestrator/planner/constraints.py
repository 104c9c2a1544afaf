"""What the options and the target leave for the planner to choose."""

from dataclasses import dataclass
from typing import NamedTuple

from orchestrator.options import Options
from orchestrator.target.model import CpuFacts


class Flags(NamedTuple):
    """What the options ask of every instruction, as a C compiler's flags would."""

    may_reorder: bool = True
    """Sums may be taken in any order, and multiply-adds may be fused. `bit_exact` forbids both."""
    fast_math: bool = False
    for_size: bool = False

    @classmethod
    def of(cls, options: Options) -> "Flags":
        return cls(not options.bit_exact, options.fast_math, options.optimize_for_size)

    def option_names(self) -> list[str]:
        is_on = {
            "bit_exact": not self.may_reorder,
            "fast_math": self.fast_math,
            "optimize_for_size": self.for_size,
        }
        return [name for name in is_on if is_on[name]]


@dataclass(frozen=True)
class Constraints:
    """For one matmul. What is None is the planner's choice."""

    facts: CpuFacts
    width: int
    """The most lanes in a vector."""
    stack_bytes: int
    min_width: int | None = None
    rows: int | None = None
    k_steps: int | None = None
    columns: int | None = None
    only_gebp: bool = False
    keeps_axes: bool = False
    """M and N may not change places."""
    keeps_order: bool = False
    """Each sum takes its terms one by one, from first to last."""


def stack_limit(options: Options, facts: CpuFacts) -> int:
    given = options.max_stack_bytes
    return facts.default_stack_bytes if given is None else given

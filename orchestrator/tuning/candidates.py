"""The order in which plans are tried: cheap by the cost model, and unlike those before them.

The cheapest plans are mostly one tile with other edges. Where the model is wrong, it is wrong about
all of them, so time is better spent on other tiles, strategies, orientations and blocks.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

from orchestrator.planner.plan import MatmulPlan
from orchestrator.planner.printer import format_plan

_MOST_COST_RATIO = 2.5
"""The model is rarely wrong by more than this."""
_PENALTIES = (0.01, 0.025, 0.025)
"""For each of `_traits`, the share that an earlier plan with the same one adds to the cost."""


def promising_order(ranked: Sequence[MatmulPlan]) -> Iterator[MatmulPlan]:
    """`ranked` is cheapest first."""
    most_cycles = ranked[0].cycles * _MOST_COST_RATIO
    waiting = [(plan, _traits(plan)) for plan in ranked if plan.cycles <= most_cycles]
    seen = Counter[Hashable]()

    def cost(position: int) -> float:
        plan, traits = waiting[position]
        shares = (share * seen[trait] for share, trait in zip(_PENALTIES, traits, strict=True))
        return plan.cycles * (1 + sum(shares))

    while waiting:
        plan, traits = waiting.pop(min(range(len(waiting)), key=cost))
        seen.update(traits)
        yield plan


def _traits(plan: MatmulPlan) -> tuple[Hashable, ...]:
    """From the coarsest. The title also has the unroll factor."""
    family = (plan.strategy, plan.matmul.is_transposed, plan.packing and plan.packing.target)
    tile = (family, plan.main_tile.rows, plan.main_tile.columns)
    return family, tile, (format_plan(plan)[0], plan.blocking)

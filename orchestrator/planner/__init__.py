"""Decides how a computation of the IR is done on a CPU. It knows no LLVM and no target's name.

For a matmul, `matmul.py` asks each strategy for plans, and takes the one that `cost.py` and
`traffic.py` price lowest. `plan.py` shows what a plan is, and `tiles/` has the kinds of tile.
`sparse.py` may beat that plan, and `triangular.py` plans what has a diagonal. Loop nests
(`loop_nest.py`) and a stream's functions (`frames.py`) are planned by rules.
"""

from dataclasses import replace

from orchestrator.ir.frames import FrameNest, FrameRecurrence
from orchestrator.ir.linalg import Factorization, Substitution
from orchestrator.ir.matmul import Matmul
from orchestrator.ir.routine import Routine
from orchestrator.options import Options
from orchestrator.planner.frames import (
    FrameNestPlan,
    RecurrencePlan,
    plan_frame_nest,
    plan_recurrence,
)
from orchestrator.planner.loop_nest import plan_nest
from orchestrator.planner.matmul import plan_matmul, ranked_plans
from orchestrator.planner.nest_plan import NestPlan
from orchestrator.planner.plan import MatmulPlan
from orchestrator.planner.sparse import SparsePlan, plan_sparse
from orchestrator.planner.triangular import (
    TriangularPlan,
    plan_factorization,
    plan_substitution,
    plan_symmetric,
)
from orchestrator.target.model import CpuFacts

ProductPlan = MatmulPlan | SparsePlan | TriangularPlan
Plan = ProductPlan | NestPlan | FrameNestPlan | RecurrencePlan


def plan_routine(routine: Routine, facts: CpuFacts) -> Plan:
    match work := routine.computation:
        case Matmul():
            return _plan_product(work, routine.options, facts)
        case Factorization():
            return plan_factorization(work, routine.options, facts)
        case Substitution():
            return plan_substitution(work, routine.options, facts)
        case FrameNest():
            return plan_frame_nest(work, routine.options, facts)
        case FrameRecurrence():
            return plan_recurrence(work, routine.options, facts)
        case _:
            return plan_nest(work, routine.options, facts)


def dense_plans(routine: Routine, facts: CpuFacts) -> list[MatmulPlan]:
    """All that were priced for it, cheapest first. What is planned by rule has none."""
    work = routine.computation
    if isinstance(work, Matmul) and not work.is_symmetric:
        return ranked_plans(work, routine.options, facts)
    return []


def _plan_product(matmul: Matmul, options: Options, facts: CpuFacts) -> ProductPlan:
    dense: MatmulPlan | TriangularPlan
    if matmul.is_symmetric:
        dense = plan_symmetric(replace(matmul, sparsity=None), options, facts)
    else:
        dense = plan_matmul(matmul, options, facts)
    return plan_sparse(matmul, dense.cycles, options, facts) or dense

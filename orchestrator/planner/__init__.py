"""Decides how a matmul or a loop nest is computed on a CPU. It knows no LLVM and no target's name.

For a matmul, `matmul.py` asks each strategy for plans, and takes the one that `cost.py` and
`traffic.py` price lowest. `plan.py` shows what a plan is, and `tiles/` has the kinds of tile.
"""

from orchestrator.ir.matmul import Matmul
from orchestrator.ir.routine import Routine
from orchestrator.planner.loop_nest import plan_nest
from orchestrator.planner.matmul import plan_matmul
from orchestrator.planner.nest_plan import NestPlan
from orchestrator.planner.plan import MatmulPlan
from orchestrator.target.model import CpuFacts

Plan = MatmulPlan | NestPlan


def plan_routine(routine: Routine, facts: CpuFacts) -> Plan:
    if isinstance(routine.computation, Matmul):
        return plan_matmul(routine.computation, routine.options, facts)
    return plan_nest(routine.computation, routine.options, facts)

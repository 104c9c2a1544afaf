"""Decides how a computation of the IR is done on a CPU. It knows no LLVM and no target's name.

For a matmul, `matmul.py` asks each strategy for plans, and takes the one that `cost.py` and
`traffic.py` price lowest. `plan.py` shows what a plan is, and `tiles/` has the kinds of tile.
"""

from orchestrator.ir.frames import FrameNest, FrameRecurrence
from orchestrator.ir.matmul import Matmul
from orchestrator.ir.routine import Routine
from orchestrator.planner.frames import (
    FrameNestPlan,
    RecurrencePlan,
    plan_frame_nest,
    plan_recurrence,
)
from orchestrator.planner.loop_nest import plan_nest
from orchestrator.planner.matmul import plan_matmul
from orchestrator.planner.nest_plan import NestPlan
from orchestrator.planner.plan import MatmulPlan
from orchestrator.target.model import CpuFacts

Plan = MatmulPlan | NestPlan | FrameNestPlan | RecurrencePlan


def plan_routine(routine: Routine, facts: CpuFacts) -> Plan:
    match work := routine.computation:
        case Matmul():
            return plan_matmul(work, routine.options, facts)
        case FrameNest():
            return plan_frame_nest(work, routine.options, facts)
        case FrameRecurrence():
            return plan_recurrence(work, routine.options, facts)
        case _:
            return plan_nest(work, routine.options, facts)

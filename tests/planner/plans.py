"""Plans for a kernel's spec, without a recipe."""

from orchestrator.kernels.lowering import lower_kernel
from orchestrator.kernels.spec import Kernel, load_spec
from orchestrator.options import Options
from orchestrator.planner import plan_routine
from orchestrator.planner.matmul import ranked_plans


def _routine(spec, options):
    if isinstance(spec, dict):
        spec = load_spec({"op": "gemm", **spec})
    return lower_kernel(Kernel("k", "demo_k", spec, options or Options()))


def plan_kernel(spec, options, facts):
    """`spec` may be a gemm's keys."""
    return plan_routine(_routine(spec, options), facts)


def all_plans(spec, options, facts):
    routine = _routine(spec, options)
    return ranked_plans(routine.computation, routine.options, facts)


def plan_with(monkeypatch, planner):
    """Makes builds ask `planner` for each plan, also when they plan again."""
    for module in ("compile", "replan"):
        monkeypatch.setattr(f"orchestrator.pipeline.{module}.plan_routine", planner)


def choose(monkeypatch, is_wanted):
    """Makes builds take the cheapest plan of one kind, whatever the cost model prefers."""

    def cheapest(routine, facts):
        return next(filter(is_wanted, ranked_plans(routine.computation, routine.options, facts)))

    plan_with(monkeypatch, cheapest)


def choose_at_random(monkeypatch, source):
    """Makes builds take any of the ranked plans."""

    def any_plan(routine, facts):
        return source.choice(ranked_plans(routine.computation, routine.options, facts))

    plan_with(monkeypatch, any_plan)

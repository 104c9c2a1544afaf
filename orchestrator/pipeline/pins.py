"""Finds the plans that a tuning file pins, by their text, among those that the planner offers."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import tee
from os.path import commonprefix
from typing import NamedTuple

from orchestrator.codegen.compile import Plans
from orchestrator.fields import suggest
from orchestrator.ir.linalg import Factorization, Substitution
from orchestrator.ir.loop_nest import LoopNest
from orchestrator.ir.matmul import Matmul
from orchestrator.ir.printer import format_computation, format_size
from orchestrator.ir.routine import Computation, Routine
from orchestrator.manifest import StalePlanRecord
from orchestrator.pipeline.replan import fallback_plans
from orchestrator.planner import Plan, dense_plans, plan_routine
from orchestrator.planner.plan import MatmulPlan
from orchestrator.planner.printer import format_plan
from orchestrator.recipe.build import Build
from orchestrator.recipe.tuning import condensed
from orchestrator.target.model import CpuFacts

Routines = Mapping[str, Routine]
"""By the names that a tuning file has for them, such as `mm` and `net.gemm0`."""


class Pinned(NamedTuple):
    """What has become of a build's pins."""

    plans: Plans
    stale: list[StalePlanRecord]


def resolve_pins(build: Build, routines: Routines) -> Pinned:
    """`build` is for one CPU."""
    pinned = Pinned({}, [])
    for pin in build.tuning:
        routine = routines.get(pin.function)
        if routine is None:
            prefix = f"{pin.owner}."
            hint = suggest(pin.function, [name for name in routines if name.startswith(prefix)])
            reason = f"the program has no such function; {hint}"
        elif pin.computation not in (None, now := describe_computation(routine.computation)):
            reason = _changed_computation(pin.computation or "", now)
        else:
            offered, offered_again = tee(offered_plans(routine, build.target.facts))
            if plan := find_plan(pin.plan, routine, offered):
                pinned.plans[routine.symbol] = plan
                continue
            reason = _unknown_plan(pin.plan, routine, offered_again)
        pinned.stale.append(StalePlanRecord(function=pin.function, target=pin.cpu, reason=reason))
    return pinned


def _changed_computation(tuned_for: str, now: str) -> str:
    sizes_then, sizes_now = (text.partition(" #")[0] for text in (tuned_for, now))
    if sizes_then == sizes_now:
        return f"it was tuned for {sizes_then} with other strides, addends or another epilogue"
    return f"it was tuned for {sizes_then}, but the function is now {sizes_now}"


def _unknown_plan(text: str, routine: Routine, plans: Iterable[Plan]) -> str:
    """A typo, missing lines, or an option in the title all show beside the nearest plan."""
    offered = (explained_lines(plan, routine) for plan in plans)
    # The longest common start, since a plan's text begins with what matters most.
    nearest = max(offered, key=lambda lines: len(commonprefix([text, condensed(lines)])))  # noqa: RUF071
    return (
        "it is none of the plans that this shape, target and options allow; "
        f"the nearest is: {in_one_line(nearest)}"
    )


def find_plan(text: str, routine: Routine, plans: Iterable[Plan]) -> Plan | None:
    """`text` is condensed."""
    for plan in plans:
        if text in (condensed(format_plan(plan)), condensed(explained_lines(plan, routine))):
            return plan
    return None


def explained_lines(plan: Plan, routine: Routine) -> list[str]:
    """The plan's text, which also says how it differs from the computation as it was written."""
    title, *lines = format_plan(plan)
    written = routine.computation
    written_batch = written.batch if isinstance(written, Matmul) else ()
    if isinstance(plan, MatmulPlan) and len(plan.matmul.batch) < len(written_batch):
        axis = "n" if plan.matmul.is_transposed else "m"
        title += f", b{len(plan.matmul.batch)} merged into {axis}"
    return [title, *lines]


def in_one_line(lines: Iterable[str]) -> str:
    """A plan's text, for a message."""
    return " / ".join(map(str.strip, lines))


def describe_computation(computation: Computation) -> str:
    """Its type and sizes for people, and a digest that also covers strides and the epilogue."""
    digest = hashlib.sha256("\n".join(format_computation(computation)).encode()).hexdigest()
    if isinstance(computation, Matmul):
        written = computation.transposed() if computation.is_transposed else computation
        dtype, sizes = written.b.dtype, (*written.batch, written.m, written.n, written.k)
    elif isinstance(computation, LoopNest):
        dtype, sizes = computation.dtype, computation.sizes
    elif isinstance(computation, Factorization | Substitution):
        dtype = computation.result.dtype
        sizes = (*computation.batch, computation.size, computation.columns)
    else:
        return f"frames #{digest[:12]}"
    return f"{dtype} {' x '.join(map(format_size, sizes))} #{digest[:12]}"


def offered_plans(routine: Routine, facts: CpuFacts) -> Iterator[Plan]:
    """Every plan that `orch explain` can show."""
    yield from dense_plans(routine, facts)
    yield plan_routine(routine, facts)
    yield from fallback_plans(routine, facts)

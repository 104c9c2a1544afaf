"""Assigns each step to a counter of the profile, by the rules in program/profile.py."""

from collections.abc import Iterable
from dataclasses import replace

from orchestrator.program.passes.epilogue_fusion import MatmulGroup
from orchestrator.program.passes.fusion import Fused
from orchestrator.program.profile import Counter
from orchestrator.program.schedule import Schedule, calls_of


def assign_counters(schedule: Schedule, parts: Iterable[Fused]) -> Schedule:
    """`parts` are those that a call computes."""
    graph = schedule.program.graph
    counted_in: dict[int, int] = {}
    computed_steps: set[int] = set()
    for fused in parts:
        step_of = fused.lowered.step_of
        for value in fused.lowered.values:
            if (group := fused.group_of.get(value)) and value in step_of:
                leader = group.dot if isinstance(group, MatmulGroup) else group.members[-1]
                counted_in[step_of[value]] = step_of[leader]
        # A folded step may have a call too, but that only copies its result.
        computed_steps |= {step_of[value] for value in step_of if value.operands}
    # A step that has a call of its own, even a copy, is counted under itself.
    counted_in |= {call.steps[0]: call.steps[0] for call in calls_of(schedule.body) if call.steps}
    flops = [0] * len(graph.steps)
    for index in computed_steps & counted_in.keys():
        flops[counted_in[index]] += graph.flops_in_one_frame(graph.steps[index])
    counters = tuple(
        Counter(step.name, flops[index], counted_in.get(index))
        for index, step in enumerate(graph.steps)
    )
    return replace(schedule, counters=counters)

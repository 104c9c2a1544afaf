"""Splits a program's values by how often they change, and so by where they are computed.

What depends on trained weights alone is computed by `pack`. In a stream, what depends on no frame
is computed once in each call, before the frames.
"""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from orchestrator.program.graph import Graph
from orchestrator.program.passes.rewriting import Lowered
from orchestrator.program.primitives import Constant, Expansion, Stateful, Value


class Rate(IntEnum):
    ONCE = 0
    EACH_CALL = 1
    EACH_FRAME = 2


class Partition(NamedTuple):
    """Each part takes its inputs from those above it, in the order of their outputs."""

    pack: Lowered
    """From any flat weights to the packed ones. In a stream, constants are among those."""
    call: Lowered
    """From the inputs without frames, and then the packed weights. In a stream its outputs are
    what the frames need, and otherwise the program's."""
    frame: Lowered | None
    """From the inputs with frames, the stream's variables, and the outputs of the two above."""
    reset: Lowered
    """From the packed weights to the value of each assignment."""


def partition(lowered: Lowered, graph: Graph) -> Partition:
    inputs = dict(zip(graph.inputs, lowered.inputs, strict=True))
    signals, others = ([inputs[name] for name in each] for each in (graph.signals, graph.knobs))
    variables, results = lowered.variables, lowered.results

    rates = dict.fromkeys([*signals, *variables], Rate.EACH_FRAME)
    rates |= dict.fromkeys(others, Rate.EACH_CALL)  # Among them is the state, outside a stream.
    for value in lowered.values:
        least = Rate.EACH_FRAME if isinstance(value, Stateful) else Rate.ONCE
        least = Rate.EACH_CALL if isinstance(value, Expansion) else least
        rates.setdefault(value, max([least, *(rates[each] for each in value.operands)]))

    def read_at(rate: Rate) -> list[Value]:
        return [each for v in lowered.values if rates[v] is rate for each in v.operands]

    def with_rate(rate: Rate, values: Iterable[Value]) -> list[Value]:
        return [each for each in dict.fromkeys(values) if rates[each] is rate]

    by_frames = [*read_at(Rate.EACH_FRAME), *results] if signals else []
    by_calls = [*read_at(Rate.EACH_CALL), *lowered.outputs]
    # Unless frames read it, a constant stays one, so that a product can pack it for its plan.
    packed = with_rate(
        Rate.ONCE, [*by_frames, *(v for v in by_calls if not isinstance(v, Constant))]
    )
    per_call = with_rate(Rate.EACH_CALL, by_frames)
    return Partition(
        pack=lowered.part([lowered.flat] if lowered.flat else [], packed),
        call=lowered.part([*others, *packed], per_call if signals else results),
        frame=lowered.part([*signals, *variables, *packed, *per_call], results)
        if signals
        else None,
        reset=lowered.part(packed, lowered.initial_values),
    )

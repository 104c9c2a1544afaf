"""A program's `state`."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from orchestrator.fields import Mistake, closest, expected, is_number, parse_number, suggest
from orchestrator.program.graph import Graph, State
from orchestrator.program.inference import check_state
from orchestrator.recipe.programs.inputs import INPUT_KEYS
from orchestrator.source.entry import Entry

EXAMPLE = "{shape: [4], next: y, initial: 0}"
STATE_KEYS = ("next", "initial")


class WrittenState(NamedTuple):
    entry: Entry
    as_input: Entry
    """With only the keys that an input has."""
    state: State


def read_state(
    section: Entry, next_names: Collection[str], constants: Collection[str]
) -> dict[str, WrittenState]:
    """Those that have a valid `next` and `initial`."""
    found = {}
    for name, entry in section.mapping(f"h: {EXAMPLE}").items():
        if not entry.is_mapping:
            entry.complain(expected("a mapping", entry.node.value, f"write it like {EXAMPLE}"))
            continue
        known = entry.known((*INPUT_KEYS, *STATE_KEYS), EXAMPLE)
        next_name = entry.child("next").parse(partial(_parse_next, next_names))
        initial: str | float | None = 0
        if "initial" in known:
            initial = known["initial"].parse(partial(_parse_initial, constants))
        own = {key: each.node for key, each in known.items() if key in INPUT_KEYS}
        if next_name is not None and initial is not None:
            as_input = replace(entry, node=replace(entry.node, value=own))
            found[name] = WrittenState(entry, as_input, State(next_name, initial))
    return found


def with_state(
    graph: Graph, written: Mapping[str, WrittenState], results: Collection[str]
) -> Graph:
    """`graph` has each state among its inputs, and each next value among its outputs. Those that
    are not among the `results` are hidden from the caller."""
    state = dict(graph.state)
    for name, (entry, _, own) in written.items():
        state[name] = own._replace(is_result=own.next in results)
        try:
            check_state(name, own, graph.tensors)
        except Mistake as mistake:
            entry.complain(mistake)
        if isinstance(own.initial, str) and np.isnan(graph.constants[own.initial]).any():
            entry.complain(
                Mistake(
                    f"expected numbers, but {own.initial} has a NaN", "save it again", "initial"
                )
            )
    return replace(graph, state=state)


def _parse_next(names: Collection[str], value: object) -> str:
    if isinstance(value, str) and value in names:
        return value
    what = "the name of its value for the next call"
    raise expected(what, value, suggest(str(value or ""), names))


def _parse_initial(constants: Collection[str], value: object) -> str | float:
    if isinstance(value, str) and value in constants:
        return value
    if str(value).lower() in ("true", "false"):
        return float(str(value).lower() == "true")
    if is_number(value):
        return parse_number(value)
    hint = "name the values under constants, which also take lists and -.inf"
    if close := closest(str(value), constants):
        hint = f"did you mean {close[0]!r}?"
    raise expected("a number or the name of a constant", value, hint)

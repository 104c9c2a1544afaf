"""A program's `steps`, which may be written in any order."""

from collections.abc import Collection, Mapping
from functools import partial

from orchestrator.dtypes import DType
from orchestrator.fields import Mistake, expected, is_number, parse_number, suggest
from orchestrator.kernels.formula import in_order
from orchestrator.program.graph import Step, Tensor
from orchestrator.program.inference import check_arity, infer
from orchestrator.program.ops import OPS
from orchestrator.program.ops.base import Op
from orchestrator.program.ops.reductions import FUNCTIONS
from orchestrator.source.entry import Entry

EXAMPLE = "{op: add, args: [x, 1]}"
_MOST_NAMES_TO_SUGGEST_FROM = 200
"""Comparing each of thousands of wrong names with thousands of right ones would take minutes."""


def read_steps(
    written: Mapping[str, Entry], names: Collection[str], tensors: dict[str, Tensor], dtype: DType
) -> tuple[Step, ...]:
    """Adds each result to `tensors`. A step that depends on a mistake is left out in silence."""
    read = {name: _read_step(name, entry, names) for name, entry in written.items()}
    steps = {name: step for name, step in read.items() if step}
    ordered = _order(steps, written)
    for step in ordered:
        if all(name in tensors for name in step.names):
            try:
                tensors[step.name] = infer(step, tensors, dtype)
            except Mistake as mistake:
                written[step.name].complain(mistake)
    return ordered


def parse_name(names: Collection[str], value: object) -> str:
    if isinstance(value, str) and value in names:
        return value
    mend = "check its spelling"
    if 0 < len(names) <= _MOST_NAMES_TO_SUGGEST_FROM:
        mend = suggest(str(value), names)
    raise expected("the name of an input, a constant or a step", value, mend)


def _read_step(name: str, entry: Entry, names: Collection[str]) -> Step | None:
    if not entry.is_mapping:
        entry.complain(expected("a mapping", entry.node.value, f"write it like {EXAMPLE}"))
        return None
    parsed = [item.parse(partial(_parse_arg, names)) for item in entry.child("args").items()]
    if (model := entry.child("op").parse(_parse_op)) is None:
        return None
    known = entry.known(["op", "args", *model.model_fields], EXAMPLE)
    op = entry.validate(model, {key: known[key] for key in model.model_fields if key in known})
    try:
        check_arity(model, len(parsed))
    except Mistake as mistake:
        entry.complain(mistake)
        return None
    args = tuple(arg for arg in parsed if arg is not None)
    # With a misspelt key, a default would stand in and cause mistakes that are none.
    is_whole = len(args) == len(parsed) and len(known) == len(entry.mapping(EXAMPLE))
    return Step(name, op, args) if op is not None and is_whole else None


def _parse_op(value: object) -> type[Op]:
    word = str(value).lower()
    if word in OPS:
        return OPS[word]
    mend = f"write op: reduce, fn: {word}" if word in FUNCTIONS else suggest(word, OPS)
    raise expected("a known op", value, mend)


def _parse_arg(names: Collection[str], value: object) -> str | float:
    if is_number(value) and value not in names:
        return parse_number(value)
    return parse_name(names, value)


def _order(steps: Mapping[str, Step], written: Mapping[str, Entry]) -> tuple[Step, ...]:
    """As written, but that a step moves up to just before the first one that needs it."""
    path: dict[str, None] = {}
    tangled: set[str] = set()

    def needs(name: str) -> list[str]:
        path[name] = None
        for used in steps[name].names:
            if used in path and used not in tangled:
                cycle = list(path)[list(path).index(used) :]
                tangled.update(cycle)
                message = f"expected no cycle, but {' needs '.join([*cycle, used])}"
                written[used].complain(Mistake(message, "give each result a name of its own"))
        return [used for used in steps[name].names if used in steps]

    ordered = []
    for name in in_order(steps, needs):
        del path[name]
        ordered.append(steps[name])
    return tuple(ordered)

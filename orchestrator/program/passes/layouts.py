"""Keeps tensors channels last from one convolution to the next.

Convolutions and poolings work channels last, and transpose to and from the order that their ops
promise. This pass sinks each transpose of a result below the primitives that work in any order,
until it meets the transpose before the next convolution, and the two cancel.
"""

from collections.abc import Mapping
from dataclasses import replace

from orchestrator.program import primitives
from orchestrator.program.passes.rewriting import Lowered, rewrite
from orchestrator.program.primitives import Value, inverse_order, transpose

_Order = tuple[int, ...]
"""The axes of the transpose that leads from a tensor as it is computed to the one that is meant."""


def choose_layouts(lowered: Lowered) -> Lowered:
    orders: dict[Value, _Order] = {}

    def sink(value: Value, new: Mapping[Value, Value]) -> Value | None:
        operands = [new[each] for each in value.operands]
        if (order := _order_of(value, orders)) is None:
            return _rebuilt(value, operands)
        orders[value] = order
        if isinstance(value, primitives.Transpose):
            return transpose(operands[0], value.axes)
        return transpose(_computed_in(order, value, operands, orders), order)

    return rewrite(lowered, sink)


def _rebuilt(value: Value, operands: list[Value]) -> Value | None:
    """Merges a reshape or a pad with one that has come to stand right before it."""
    if isinstance(value, primitives.Reshape):
        return primitives.reshape(operands[0], value.shape)
    if isinstance(value, primitives.Pad):
        return primitives.pad(operands[0], value.widths, operands[1])
    return None


def _order_of(value: Value, orders: Mapping[Value, _Order]) -> _Order | None:
    """None for a value that is computed in the order that it has."""
    first = value.operands[0]
    match value:
        case primitives.Transpose() if first in orders:
            return tuple(orders[first][axis] for axis in value.axes)
        case primitives.ChannelsFirst():
            return value.axes
        case primitives.Map():
            whole = (each for each in value.operands if each.shape == value.shape)
            return next((orders[each] for each in whole if each in orders), None)
        case primitives.Concat():
            return next((orders[each] for each in value.operands if each in orders), None)
        case primitives.Gather(operands=(_, indices)) if indices.dtype.size == 1:
            return orders.get(first) or orders.get(indices)
        case primitives.Reduction() | primitives.Slice() | primitives.Pad() | primitives.Gather():
            return orders.get(first)
        case primitives.Reshape() if first in orders:
            return _with_other_unit_axes(orders[first], first, value)
    return None


def _with_other_unit_axes(order: _Order, old: Value, new: Value) -> _Order | None:
    """For a reshape that only adds and drops axes of length 1. Those are put in front."""
    if [n for n in old.shape if n > 1] != [n for n in new.shape if n > 1]:
        return None
    places = iter(place for place, size in zip(order, old.shape, strict=True) if size > 1)
    ranks = [next(places) if size > 1 else -1 for size in new.shape]
    return inverse_order(sorted(range(len(ranks)), key=ranks.__getitem__))


def _computed_in(
    order: _Order, value: Value, operands: list[Value], orders: Mapping[Value, _Order]
) -> Value:
    """The value without its last transpose, from its operands' replacements."""
    back = inverse_order(order)
    shape = tuple(value.shape[axis] for axis in back)
    if isinstance(value, primitives.Reshape):
        own_order = orders[value.operands[0]]
        return primitives.reshape(transpose(operands[0], inverse_order(own_order)), shape)
    inner = [transpose(primitives.with_rank(each, len(order)), back) for each in operands]
    value = replace(value, shape=shape, operands=tuple(inner))
    match value:
        case primitives.Pad():
            return primitives.pad(inner[0], [value.widths[axis] for axis in back], operands[1])
        case primitives.Slice():
            return replace(value, ranges=tuple(value.ranges[axis] for axis in back))
        case primitives.Reduction():
            return replace(value, axes=tuple(sorted(order[axis] for axis in value.axes)))
        case primitives.Concat() | primitives.Gather():
            return replace(value, axis=order[value.axis])
    return value

"""Traces a float tensor back to the quantised tensors that it is made of."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import numpy as np

from orchestrator.program.importers.builder import GraphBuilder
from orchestrator.program.importers.onnx.nodes import Node
from orchestrator.program.importers.onnx.quantized import linear
from orchestrator.program.importers.onnx.quantized.averages import AVERAGES
from orchestrator.program.importers.onnx.quantized.grids import Goal, Grid, Quantized
from orchestrator.program.importers.onnx.quantized.moves import move, moved_inputs
from orchestrator.program.importers.onnx.quantized.sums import Sum, Term, requantize
from orchestrator.program.importers.onnx.quantized.tables import FUNCTIONS, Table, tabulated
from orchestrator.program.importers.onnx.translations.view import NodeView
from orchestrator.reference.kernels import Array

_MOST_DEPTH = 32
"""The longest chain of float nodes that is traced. Each takes a few frames of Python's stack."""
_MOST_TERMS = 8
_TRACED = frozenset([*FUNCTIONS, *AVERAGES, "Sum", "BatchNormalization"])


class _Origin(NamedTuple):
    node: Node
    view: NodeView
    depth: int
    """How many nodes lie between its result and the furthest DequantizeLinear."""


class Tracer:
    """It is told of every node in turn. It adds steps only when it is asked, and only once."""

    def __init__(self, builder: GraphBuilder) -> None:
        self._builder = builder
        self._origins: dict[str, _Origin] = {}
        self._dequantized: dict[str, Quantized] = {}
        """The results of DequantizeLinear. Here the levels may also be i32."""
        self._products: dict[str, Sum] = {}
        self._grids: dict[str, Grid] = {}
        """Of the tensors whose values are all those of i8 levels."""
        self.levels, self.sum = cache(self._levels), cache(self._sum)
        self._table = cache(self._new_table)

    def add_dequantized(self, node: Node, view: NodeView, source: Quantized) -> None:
        name = view.outputs[0]
        self._origins[name], self._dequantized[name] = _Origin(node, view, 0), source
        if view.dtype(source.levels) == np.int8:
            self._grids[name] = source.grid

    def add_product(self, node: Node, view: NodeView, total: Sum) -> None:
        self._origins[view.outputs[0]] = _Origin(node, view, 0)
        self._products[view.outputs[0]] = total

    def add(self, node: Node, view: NodeView) -> None:
        depths = [self._origins[name].depth for name in view.inputs if name in self._origins]
        if not depths or max(depths) == _MOST_DEPTH:
            return
        if node.op in _TRACED or moved_inputs(node.op, view):
            grid = self._kept_grid(node.op, view)
            for name in view.outputs:
                if name and view.dtype(name) == np.float32:
                    self._origins[name] = _Origin(node, view, max(depths) + 1)
                    self._grids |= {name: grid} if grid else {}

    def has_levels(self, name: str) -> bool:
        return name in self._grids

    def quantized(self, name: str) -> Quantized:
        """For a tensor that `has_levels`."""
        grid = self._grids[name]
        levels = self.levels(name, Goal(grid))
        assert levels
        return Quantized(levels, grid)

    def constant(self, name: str) -> Array | None:
        """In float64, which is exact for a dequantised one too."""
        known = self._builder.known
        if (source := self._dequantized.get(name)) and source.levels in known:
            return source.grid.values(known[source.levels])
        return known[name].astype(np.float64) if name in known else None

    def _kept_grid(self, op: str, view: NodeView) -> Grid | None:
        positions = range(1) if op == "Relu" else moved_inputs(op, view)
        # A Pad's default is 0, which is on every grid.
        grids = {self._grids.get(name) for name in map(view.input, positions) if name}
        if len(grids) != 1 or (grid := grids.pop()) is None:
            return None
        if op == "Transpose":
            return grid.transposed(_permutation(view))
        return grid if grid.is_per_tensor else None

    def _levels(self, name: str, goal: Goal) -> str | None:
        """The tensor quantised, or None if that takes its floats."""
        if name not in self._origins:
            return None
        with self._at(name) as (node, view, _):
            if name in self._dequantized and self._grids.get(name) == goal.grid:
                return linear.clamped(view, self._dequantized[name].levels, goal)
            if node.op == "Transpose":
                grid = goal.grid.transposed(np.argsort(_permutation(view)))
                return self._moved(node.op, view, name, goal._replace(grid=grid))
            is_per_tensor = goal.grid.is_per_tensor
            if is_per_tensor and moved_inputs(node.op, view):
                return self._moved(node.op, view, name, goal)
            if is_per_tensor and (narrower := self._narrowed(node.op, view, goal)):
                return self.levels(view.x, narrower)
            levels = requantize(view, total, goal) if (total := self.sum(name)) else None
            if not levels and is_per_tensor and (table := self._table(name)):
                levels = table.look_up(view, goal)
            # A constant of equal numbers has become one number, which stretches no axis.
            if levels and view.shape(levels) != view.shape(name):
                return view.step("broadcast_to", levels, shape=view.shape(name))
            return levels

    def _moved(self, op: str, view: NodeView, name: str, goal: Goal) -> str | None:
        """Quantising keeps the order of numbers, so it may come before the op as well as after."""
        levels, is_traced = {}, False
        for position in moved_inputs(op, view):
            source = view.input(position)
            if traced := self.levels(source, goal):
                levels[position], is_traced = traced, True
            elif (constant := self.constant(source) if source else np.zeros(())) is not None:
                levels[position] = view.new_constant(goal.levels(constant), np.int8)
            else:
                levels[position] = linear.quantize(view, source, goal)
        return move(op, view, name, levels) if is_traced else None

    def _narrowed(self, op: str, view: NodeView, goal: Goal) -> Goal | None:
        """What a Relu or a Clip with constant limits needs of its input."""
        if op not in ("Relu", "Clip"):
            return None
        defaults = (0 if op == "Relu" else -np.inf, np.inf)
        low, high = (
            self.constant(name) if name else np.array(default)
            for name, default in zip((view.input(1), view.input(2)), defaults, strict=True)
        )
        if low is None or high is None or not low.size == high.size == 1 or not low <= high:
            return None
        return Goal(goal.grid, goal.levels(low).item(), goal.levels(high).item())

    def _sum(self, name: str) -> Sum | None:
        if (constant := self.constant(name)) is not None:
            return Sum((), constant)
        if self.has_levels(name):
            return Sum((Term.of(self.quantized(name)),))
        if name in self._products or name not in self._origins:
            return self._products.get(name)
        with self._at(name) as (node, view, _), np.errstate(all="ignore"):
            total = self._sum_of(node.op, view)
        return total if total and len(total.terms) <= _MOST_TERMS else None

    def _sum_of(self, op: str, view: NodeView) -> Sum | None:
        if op in AVERAGES and self.has_levels(view.x) and self._grids[view.x].is_per_tensor:
            return Sum((AVERAGES[op](view, self.quantized(view.x)),))
        if op not in ("Add", "Sum", "Sub", "Neg", "Mul", "Div", "BatchNormalization"):
            return None
        if len(args := list(filter(None, map(self.sum, view.inputs)))) < len(view.inputs):
            return None
        match op, args:
            case "Add" | "Sum", [first, *others]:
                return sum(others, first)
            case "Sub", [a, b]:
                return a + b * -1
            case "Neg", [a]:
                return a * -1
            case ("Mul", [a, Sum((), factor)]) | ("Mul", [Sum((), factor), a]):
                return a * factor
            case "Div", [a, Sum((), divisor)]:
                return a * (1 / divisor)
            case "Mul", _ if all(map(self.has_levels, view.inputs)):
                x, y = (each.terms[0] for each in args)
                product = view.step("mul", x.centred(view), y.centred(view))
                zero = np.zeros((), int)
                return Sum((Term(product, zero, x.scale * y.scale, x.reach * y.reach),))
            case "BatchNormalization", [a, *others] if not any(each.terms for each in others):
                by_channel = (-1, *[1] * (len(view.shape(view.x)) - 2))
                gain, bias, mean, variance = (each.offset.reshape(by_channel) for each in others)
                factor = gain / np.sqrt(variance + view.attributes["epsilon"])
                return (a + Sum((), -mean)) * np.asarray(factor) + Sum((), bias)
        return None

    def _new_table(self, name: str) -> Table | None:
        if self.has_levels(name) and self._grids[name].is_per_tensor:
            return Table.of(self.quantized(name))
        if name not in self._origins or (node := self._origins[name].node).op not in FUNCTIONS:
            return None
        args: dict[str, Table | Array] = {}
        for each in filter(None, node.inputs):
            constant = self.constant(each)
            if (arg := self._table(each) if constant is None else constant) is None:
                return None
            args[each] = arg
        return tabulated(node, args)

    @contextmanager
    def _at(self, name: str) -> Iterator[_Origin]:
        """Within it, new steps belong to the node that makes this tensor."""
        origin, before = self._origins[name], self._builder.origin
        self._builder.origin = origin.node.title
        yield origin
        self._builder.origin = before


def _permutation(transpose: NodeView) -> list[int]:
    rank = len(transpose.shape(transpose.x))
    return list(transpose.attributes.get("perm") or range(rank)[::-1])

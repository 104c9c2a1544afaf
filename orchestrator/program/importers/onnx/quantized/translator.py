"""Translates the nodes that make or read quantised tensors, and hands the others on."""

import numpy as np

from orchestrator.fields import Mistake
from orchestrator.program.graph import Quantization
from orchestrator.program.importers.builder import GraphBuilder
from orchestrator.program.importers.onnx.nodes import EXPORT_AGAIN, Node, levels_name
from orchestrator.program.importers.onnx.quantized import linear, products
from orchestrator.program.importers.onnx.quantized.grids import (
    UNSIGNED_OFFSET,
    Goal,
    Grid,
    Quantized,
)
from orchestrator.program.importers.onnx.quantized.moves import moved_inputs
from orchestrator.program.importers.onnx.quantized.sums import Sum, Term
from orchestrator.program.importers.onnx.quantized.tracing import Tracer
from orchestrator.program.importers.onnx.translations import TRANSLATIONS
from orchestrator.program.importers.onnx.translations.view import NodeView, Unsupported


class Translator:
    def __init__(self, builder: GraphBuilder) -> None:
        self._builder, self._tracer = builder, Tracer(builder)
        self._signed: dict[str, str] = {}
        """The i8 levels that stand for a tensor of the model."""
        self._grids: dict[str, set[Grid]] = {}
        """All with which the model writes or reads a tensor, or what is moved out of that."""
        self._moved_from: dict[str, str] = {}

    def translate(self, node: Node, view: NodeView) -> None:
        if node.op == "QuantizeLinear":
            self._quantize(view)
        elif node.op == "DequantizeLinear":
            self._dequantize(node, view)
        elif node.op in ("ConvInteger", "MatMulInteger"):
            self._integer_product(node.op, view)
        elif term := self._product(node.op, view):
            self._scale_product(node, view, term)
        else:
            TRANSLATIONS[node.op](view)
            self._tracer.add(node, view)
            if moved_inputs(node.op, view) == range(1):
                self._moved_from |= dict.fromkeys(view.outputs, self._source(view.x))

    def quantization(self, name: str) -> Quantization | None:
        """Of an int8 or uint8 tensor to which the model gives one scale and zero point."""
        dtype = self._builder.numpy_type(name)
        match [*self._grids.get(self._source(name), ())]:
            case [grid] if grid.is_per_tensor and dtype.kind in "iu":
                offset = UNSIGNED_OFFSET if dtype == np.uint8 else 0
                return Quantization(float(grid.scale), int(grid.zero_point) + offset)
        return None

    def _source(self, name: str) -> str:
        return self._moved_from.get(name, name)

    def _quantize(self, view: NodeView) -> None:
        if view.dtype(view.x) != np.float32:
            raise Unsupported(f"of {view.dtype(view.x)}")
        dtype, y = linear.quantized_type(view), view.outputs[0]
        goal = Goal(linear.grid_of(view, dtype))
        levels = self._tracer.levels(view.x, goal) or linear.quantize(view, view.x, goal)
        self._signed[y] = named = self._builder.fresh_name(levels_name(y))
        self._builder.add_step(named, "reshape", [levels], {"shape": view.result_shape})
        self._grids[y] = {goal.grid}
        view.forward(linear.to_unsigned(view, named) if dtype == np.uint8 else named)

    def _dequantize(self, node: Node, view: NodeView) -> None:
        grid = linear.grid_of(view, view.dtype(view.x))
        levels = self._levels(view, view.x)
        view.forward(linear.dequantize(view, levels, grid.scale, grid.zero_point))
        self._tracer.add_dequantized(node, view, Quantized(levels, grid))
        if view.dtype(levels) == np.int8:
            self._grids.setdefault(self._source(view.x), set()).add(grid)

    def _levels(self, view: NodeView, name: str) -> str:
        if name not in self._signed and view.dtype(name) == np.uint8:
            self._signed[name] = linear.to_signed(view, name)
        return self._signed.get(name, name)

    def _product(self, op: str, view: NodeView) -> Term | None:
        factors = view.input(0), view.input(1)
        if op not in products.PRODUCTS or not all(map(self._tracer.has_levels, factors)):
            return None
        return products.PRODUCTS[op](view, *map(self._tracer.quantized, factors))

    def _scale_product(self, node: Node, view: NodeView, term: Term) -> None:
        """The bias is added in floats, for a result that stays one: it may cancel the product."""
        y, total = linear.dequantize(view, term.integers, term.scale), Sum((term,))
        bias, beta = view.input(2), view.attributes.get("beta", 1)
        if not bias or not beta:
            view.forward(y)
            self._tracer.add_product(node, view, total)
            return
        shape = view.shape(bias)
        if node.op == "Conv":
            if shape != view.shape(y)[1:2]:
                message = f"expected a bias of the shape [{view.shape(y)[1]}], got {list(shape)}"
                raise Mistake(message, EXPORT_AGAIN)
            shape = (*shape, *[1] * (len(view.shape(y)) - 2))
        addend = view.reshape(bias, *shape)
        view.result("add", y, addend if beta == 1 else view.step("mul", addend, beta))
        if (values := self._tracer.constant(bias)) is not None:
            self._tracer.add_product(node, view, total + Sum((), values.reshape(shape) * beta))

    def _integer_product(self, op: str, view: NodeView) -> None:
        def factor(position: int, axis: int) -> Quantized:
            name, zero_point = view.input(position), view.constant(position + 2)
            one = np.ones((), np.float32)
            grid = Grid.of(view.shape(name), view.dtype(name), one, zero_point, axis)
            return Quantized(self._levels(view, name), grid)

        if op == "ConvInteger":
            term = products.conv(view, factor(0, 1), factor(1, 0))
        else:
            term = products.matmul(view, factor(0, -2), factor(1, -1))
        if not term:
            raise Unsupported("with several zero points for its first input")
        view.forward(term.integers)

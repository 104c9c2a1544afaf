"""Converts one node after the other: folds it into constants, or translates it into steps."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import onnx

from orchestrator.dtypes import BY_NUMPY_NAME
from orchestrator.fields import Mistake
from orchestrator.program.graph import Graph, Quantization, Tensor
from orchestrator.program.importers.builder import FoldingBudget, GraphBuilder
from orchestrator.program.importers.onnx.constants import fold_node
from orchestrator.program.importers.onnx.flattening import FlatGraph
from orchestrator.program.importers.onnx.inference import ResultType, check_node, infer_results
from orchestrator.program.importers.onnx.nodes import ML, Node, array_of, first_line
from orchestrator.program.importers.onnx.quantized.grids import check_level_type
from orchestrator.program.importers.onnx.quantized.translator import Translator
from orchestrator.program.importers.onnx.translations import SELF_SHAPED
from orchestrator.program.importers.onnx.translations.view import NodeView, Unsupported
from orchestrator.program.importers.onnx.upgrades import upgraded
from orchestrator.program.importers.ports import Bound
from orchestrator.program.inference import check_size
from orchestrator.program.ops.base import broadcast
from orchestrator.reference.kernels import Array

_BROADCASTING = """
    Add Sub Mul Div Mod Pow Min Max Sum Mean Where And Or Xor Equal Less LessOrEqual Greater
    GreaterOrEqual
"""
_MOVING_LABELS = ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze")
_KEEPING_LEVELS = ("DequantizeLinear", "MatMulInteger", "QLinearConv", "QLinearMatMul")


def stays_a_step(node: Node) -> bool:
    """Whether it is left to the compiler's passes even if it reads only constants."""
    return node.op in SELF_SHAPED or node.op in ("Upsample", *_KEEPING_LEVELS)


class Converter:
    def __init__(
        self, flat: FlatGraph, bound: Bound, budget: FoldingBudget, trained: Collection[str]
    ) -> None:
        self._weights, self._trained = flat.weights, set(trained)
        self._arrays: dict[int, Array] = {}
        """By the identity of their tensors, which the calls of a function share."""
        self._budget = budget
        self.needed = flat.sources(bound.outputs)
        self.builder = GraphBuilder(bound.inputs, [*flat.inputs, *flat.weights, *flat.producers])
        self.builder.known |= bound.constants
        self._translator = Translator(self.builder)
        self._expanded: dict[str, str] = {}
        """What each Expand's result was made of."""
        self._labels: set[str] = set()
        """The tensors that hold a class's index where the model has its name."""

    def condition(self, name: str) -> bool | None:
        self._load([name])
        if (value := self.builder.known.get(name)) is not None and value.size != 1:
            message = f"expected one value in the condition {name!r}, got {list(value.shape)}"
            raise Mistake(message, "check the values in dims")
        return None if value is None else bool(value.item())

    def can_convert(self, node: Node) -> bool:
        """It cannot if a node before it has failed."""
        places = (self._weights, self.builder.known, self.builder.tensors)
        return all(any(name in each for each in places) for name in node.inputs if name)

    def convert(self, node: Node) -> None:
        """Raises a Mistake, or Unsupported."""
        self._load(node.inputs)
        self.builder.origin = node.title
        try:
            parts = upgraded(self._with_labels_as_indices(node), self.builder)
            self.needed.update(name for part in parts[:-1] for name in part.outputs)
            for part in parts:
                self._convert(part)
        except Mistake:
            raise
        # Attributes and constants are any that the file holds.
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            message = f"expected constants and attributes that fit the op: {first_line(error)}"
            raise Mistake(message, "check the values in dims") from None

    def finish(self, outputs: Sequence[str]) -> Graph:
        self._load(outputs)
        return self.builder.finish(outputs)

    def quantization(self, ports: Mapping[str, str]) -> dict[str, Quantization]:
        """`ports` has the model's name for each of the graph's."""
        found = {name: self._translator.quantization(own) for name, own in ports.items()}
        return {name: each for name, each in found.items() if each}

    def _load(self, names: Iterable[str]) -> None:
        for name in names:
            if (tensor := self._weights.get(name)) is not None:
                if id(tensor) not in self._arrays:
                    self._arrays[id(tensor)] = array_of(tensor)
                if name not in self._trained:
                    self.builder.known[name] = self._arrays[id(tensor)]
                elif name not in self.builder.tensors:
                    self.builder.add_trained(name, self._arrays[id(tensor)])

    def _convert(self, node: Node) -> None:
        known = self.builder.known
        if node.op in SELF_SHAPED:
            check_node(node)
            self._translate(node, {})
            return
        args = {
            name: ResultType(self.builder.numpy_type(name), self.builder.shape(name))
            for name in filter(None, node.inputs)
        }
        results = infer_results(node, args, known)
        if node.op == "Expand":
            self._expanded[node.outputs[0]] = node.inputs[0]
        is_constant = all(name in known for name in filter(None, node.values_read))
        if is_constant and not stays_a_step(node):
            self._fold(node, args, results)
        else:
            needed = {name: each for name, each in results.items() if name in self.needed}
            self._translate(self._without_expands(node), needed)

    def _fold(
        self, node: Node, args: Mapping[str, ResultType], results: Mapping[str, ResultType]
    ) -> None:
        self._budget.spend(sum(result.bytes for result in results.values()))
        known = self.builder.known
        # Of the others only the shape or the type is read.
        arrays = {
            name: known[name] if name in known else np.broadcast_to(np.zeros((), dtype), shape)
            for name, (dtype, shape) in args.items()
        }
        known |= fold_node(node, arrays, results)

    def _translate(self, node: Node, results: Mapping[str, ResultType]) -> None:
        outputs = [name if name in self.needed else "" for name in node.outputs]
        for name, (dtype, shape) in results.items():
            if node.op == "QuantizeLinear":
                check_level_type(dtype)
            if dtype.name not in BY_NUMPY_NAME:
                raise Unsupported(f"in {'string' if dtype.kind == 'O' else dtype.name}")
            if 0 in shape:
                # An empty result, such as the last part of a Split that a Concat then ignores.
                self.builder.known[name] = np.empty(shape, dtype)
                outputs[outputs.index(name)] = ""
            else:
                check_size(Tensor(BY_NUMPY_NAME[dtype.name], shape))
        if not any(outputs):
            return
        shapes = {name: each.shape for name, each in results.items()}
        view = NodeView(self.builder, [*node.inputs], outputs, dict(node.attributes), shapes)
        self._translator.translate(node, view)
        for name, shape in shapes.items():
            if (made := self.builder.shape(name)) != shape:
                message = f"expected the shape {list(shape)} for {name!r}, got {list(made)}"
                raise Mistake(message, "check the shapes of its inputs")

    def _without_expands(self, node: Node) -> Node:
        """Reads what an Expand was given, wherever the node would broadcast that anyway."""
        if self._expanded.keys().isdisjoint(node.inputs) or node.op not in _BROADCASTING.split():
            return node
        inputs, whole = list(node.inputs), broadcast(list(map(self.builder.shape, node.inputs)))
        for position, name in enumerate(node.inputs):
            inputs[position] = self._expanded.get(name, name)
            if broadcast(list(map(self.builder.shape, inputs))) != whole:
                inputs[position] = name
        return replace(node, inputs=tuple(inputs))

    def _with_labels_as_indices(self, node: Node) -> Node:
        """A class's index stands for its name only as long as nothing looks at that."""
        if not self._labels.isdisjoint(node.values_read):
            if node.op == "Cast" and node.attributes["to"] == onnx.TensorProto.STRING:
                node = replace(node, op="Identity", given={})
            if node.op not in _MOVING_LABELS:
                raise Unsupported("of labels that are strings")
        elif node.op == f"{ML}.ArrayFeatureExtractor":
            if self.builder.numpy_type(node.input(0)).kind != "O":
                return node
        elif node.op != f"{ML}.LinearClassifier" or "classlabels_strings" not in node.given:
            return node
        self._labels.add(node.outputs[0])
        return node

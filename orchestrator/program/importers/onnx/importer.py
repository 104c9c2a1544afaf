"""Turns an ONNX model into the same kind of graph that a recipe's `steps` give."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from orchestrator.fields import Mistake, expected
from orchestrator.ir.strides import Shape
from orchestrator.program.bad_weights import BadWeight, find_bad_weight, first_bad
from orchestrator.program.graph import Graph, ModelFile, Tensor
from orchestrator.program.importers.builder import GraphBuilder
from orchestrator.program.importers.onnx import nodes, ports
from orchestrator.program.importers.onnx.builder import NodeView
from orchestrator.program.importers.onnx.composites import with_composites
from orchestrator.program.importers.onnx.constants import FOLDED, fold_node
from orchestrator.program.importers.onnx.file import check_model, read_model
from orchestrator.program.importers.onnx.inference import ResultType, attributes_of, infer_results
from orchestrator.program.importers.onnx.translations import TRANSLATIONS
from orchestrator.program.importers.ports import Binding, Ports
from orchestrator.program.inference import MAX_STEPS, check_size
from orchestrator.reference.kernels import Array

FOLDING_BYTES = 64 << 20
"""All folded values together may take this much, plus `_COPIES` times the model's size."""
_COPIES = 4
_ONLY_ON_CONSTANTS = " (supported only on constants, and here it depends on the model's inputs)"


class OnnxModel:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._model, self.ports = model, ports.ports_of(model.graph)

    def to_graph(self, binding: Binding) -> Graph:
        return _import_model(self._model, self.ports, binding)


def read(path: Path) -> OnnxModel:
    return OnnxModel(read_model(path))


def _import_model(model: onnx.ModelProto, declared: Ports, binding: Binding) -> Graph:
    """Raises a Mistake, or a group of them."""
    live = _without_softplus_guards(model.graph)
    varying = nodes.varying_names(model.graph, live)
    if mistakes := [*_op_mistakes(live, varying), *declared.mistakes(binding)]:
        raise ExceptionGroup("the model is refused", mistakes)
    content = model.SerializeToString(deterministic=True)
    check_model(model)
    bound = declared.bind(binding)
    importer = _Importer(model, bound.inputs, live, FOLDING_BYTES + _COPIES * len(content))
    for node in live:
        try:
            importer.add(node, nodes.varies(node, varying))
        except Mistake as mistake:
            place = f"{nodes.label(node)} ({node.op_type})"
            raise Mistake(f"in {place}, {mistake}", mistake.suggestion) from None
    graph = with_composites(importer.builder.finish(bound.outputs))
    declared.check_output_dims(binding, graph.tensors)
    if bad := find_bad_weight(graph):
        raise _traced_to_initializer(bad, model.graph, importer.builder.known).mistake()
    return replace(graph, model=ModelFile("onnx", content, bound.outputs, bound.constants))


def _without_softplus_guards(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The live nodes, with `Where(x > limit, x, Softplus(x))` replaced by its Softplus.

    PyTorch adds that guard against overflow. orch's softplus does not overflow.
    """
    producers = {name: node for node in graph.node for name in node.output}
    constants = {tensor.name: tensor for tensor in graph.initializer} | {
        name: node.attribute[0].t
        for name, node in producers.items()
        if nodes.op_name(node) == "Constant" and node.attribute
    }
    plain = [
        onnx.helper.make_node("Identity", node.input[2:], node.output, node.name)
        if _is_softplus_guard(node, producers, constants)
        else node
        for node in graph.node
    ]
    return nodes.live_nodes(plain, graph.output)


def _is_softplus_guard(
    node: onnx.NodeProto,
    producers: Mapping[str, onnx.NodeProto],
    constants: Mapping[str, onnx.TensorProto],
) -> bool:
    def op_and_inputs(producer: onnx.NodeProto | None) -> list[str]:
        return [nodes.op_name(producer), *producer.input] if producer else []

    match op_and_inputs(node):
        case ["Where", condition, x, smooth] if op_and_inputs(producers.get(smooth)) == [
            "Softplus",
            x,
        ]:
            match op_and_inputs(producers.get(condition)):
                case ["Greater", compared, limit] if compared == x and limit in constants:
                    return _is_harmless_threshold(constants[limit])
    return False


def _is_harmless_threshold(limit: onnx.TensorProto) -> bool:
    """Whether softplus(x) rounds to x for all x above `limit`. It exceeds x by less than
    exp(-x)."""
    if limit.dims or limit.data_type not in ports.DTYPES:
        return False
    array = nodes.array_of(limit)
    value = float(array)
    return value > 0 and math.exp(-value) < value * float(np.finfo(array.dtype).eps) / 4


def _traced_to_initializer(
    bad: BadWeight, graph: onnx.GraphProto, known: Mapping[str, Array]
) -> BadWeight:
    """Blames the initializer that a folded constant came from, since the user knows its name."""
    made = nodes.live_nodes(graph.node, [onnx.ValueInfoProto(name=bad.name)])
    sources = {name for node in made for name in node.input}
    for name in (each.name for each in graph.initializer if each.name in sources):
        if name in known and not np.isfinite(known[name]).all():
            return first_bad(name, known[name], bad.output)
    return bad


def _op_mistakes(live: Sequence[onnx.NodeProto], varying: Collection[str]) -> Iterator[Mistake]:
    refused, compiled = defaultdict(list), 0
    for node in live:
        varies = nodes.varies(node, varying)
        if varies:
            compiled += 1
        if nodes.op_name(node) not in (TRANSLATIONS if varies else FOLDED):
            refused[nodes.op_name(node)].append(node)
    if refused:
        found = "; ".join(_describe_refused(op, refused[op]) for op in sorted(refused))
        suggestion = "orch compiles dense networks; docs/onnx.md lists their ops"
        yield Mistake(f"expected only supported ops, got {found}", suggestion)
    if compiled > MAX_STEPS:
        yield expected(f"at most {MAX_STEPS} steps", compiled, "split the model")


def _describe_refused(op: str, uses: Sequence[onnx.NodeProto]) -> str:
    escaped = ascii(op)[1:-1]
    at = "first at" if len(uses) > 1 else "at"
    note = _ONLY_ON_CONSTANTS if op in FOLDED else ""
    return f"{escaped} × {len(uses)}, {at} {nodes.label(uses[0])}{note}"


class _Importer:
    """Takes the nodes in order, and folds each or translates it into steps."""

    def __init__(
        self,
        model: onnx.ModelProto,
        inputs: Mapping[str, Tensor],
        live: Sequence[onnx.NodeProto],
        folding_bytes: int,
    ) -> None:
        graph = model.graph
        self._opset = nodes.opset_of(model) or 0
        self._folding_bytes = folding_bytes
        self._folded = 0
        self._needed = {name for node in live for name in node.input if name}
        self._needed |= {output.name for output in graph.output}
        names = self._needed.union(*(node.output for node in live), (i.name for i in graph.input))
        self.builder = GraphBuilder(inputs, names)
        for tensor in graph.initializer:
            if tensor.name in self._needed:
                self.builder.known[tensor.name] = nodes.array_of(tensor)

    def add(self, node: onnx.NodeProto, varies: bool) -> None:
        args = {name: self._value(name) for name in node.input if name}
        results = infer_results(node, self._opset, args)
        if varies:
            self._translate(node, {n: each for n, each in results.items() if n in self._needed})
        else:
            self._fold(node, args, results)

    def _value(self, name: str) -> Array:
        """A constant's value. For a tensor that depends on the inputs, a placeholder of the same
        shape and type, which takes no memory."""
        if name in self.builder.known:
            return self.builder.known[name]
        tensor = self.builder.tensors[name]
        return np.broadcast_to(np.ones((), tensor.dtype.numpy_name), tensor.shape)

    def _fold(
        self, node: onnx.NodeProto, args: Mapping[str, Array], results: Mapping[str, ResultType]
    ) -> None:
        self._folded += sum(result.bytes for result in results.values())
        if self._folded > self._folding_bytes:
            what = f"at most {self._folding_bytes} bytes of constants computed at build time"
            raise expected(what, self._folded, "make so large a tensor an input of the model")
        try:
            self.builder.known |= fold_node(node, attributes_of(node, self._opset), args, results)
        except (IndexError, KeyError, OverflowError, TypeError, ValueError) as error:
            message = f"expected constants that fit the op: {nodes.first_line(error)}"
            raise Mistake(message, "check the values in dims") from None

    def _translate(self, node: onnx.NodeProto, results: Mapping[str, ResultType]) -> None:
        dtype, shapes = Tensor.of(self._value(node.input[0])).dtype, {}
        for name, (element_type, shape) in results.items():
            if ports.DTYPES.get(element_type) is not dtype:
                found = f"{name!r} is {nodes.type_name(element_type)}"
                suggestion = "only what is constant may have another type"
                raise Mistake(f"expected {dtype.numpy_name} throughout, but {found}", suggestion)
            if 0 in shape:
                # An empty result, such as the last part of a Split that a Concat then ignores.
                self.builder.known[name] = np.empty(shape, dtype.numpy_name)
            else:
                shapes[name] = check_size(Tensor(dtype, shape)).shape
        if shapes:
            self._add_steps(node, shapes)

    def _add_steps(self, node: onnx.NodeProto, shapes: Mapping[str, Shape]) -> None:
        outputs = [name if name in shapes else "" for name in node.output]
        view = NodeView(
            self.builder, list(node.input), outputs, attributes_of(node, self._opset), shapes
        )
        TRANSLATIONS[node.op_type](view)
        for name, shape in shapes.items():
            if (made := self.builder.tensors[name].shape) != shape:
                message = f"expected the shape {list(shape)} for {name!r}, got {list(made)}"
                raise Mistake(message, "check the shapes of its inputs")

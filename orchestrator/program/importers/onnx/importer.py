"""Turns an ONNX model into the same kind of graph that a recipe's `steps` give."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from orchestrator.fields import Mistake
from orchestrator.program.bad_weights import BadWeight, find_bad_weight, first_bad
from orchestrator.program.graph import Graph, ModelFile
from orchestrator.program.importers.builder import FoldingBudget
from orchestrator.program.importers.onnx import support
from orchestrator.program.importers.onnx.composites import with_composites
from orchestrator.program.importers.onnx.conversion import Converter, stays_a_step
from orchestrator.program.importers.onnx.file import read_model
from orchestrator.program.importers.onnx.flattening import FlatGraph, flatten
from orchestrator.program.importers.onnx.nodes import Node
from orchestrator.program.importers.onnx.ordering import in_order
from orchestrator.program.importers.onnx.ports import ports_of, with_own_names
from orchestrator.program.importers.onnx.trained import trained_names
from orchestrator.program.importers.onnx.translations.view import Unsupported
from orchestrator.program.importers.ports import Binding, Bound, NeedsConstants, Port
from orchestrator.reference.kernels import Array

_COPIES = 4
"""How many times the model's size the folding of its weights may take."""
_LARGEST_SETTING = 16
"""An input of more elements is data, which nobody would fix at build time."""


class OnnxModel:
    def __init__(self, model: onnx.ModelProto, data_files: Sequence[Path] = ()) -> None:
        self.data_files = data_files
        self._model, self._flat, self.ports = model, flatten(model), ports_of(model.graph)

    def to_graph(self, binding: Binding) -> Graph:
        """Raises a Mistake, or a group of them."""
        content = self._model.SerializeToString(deterministic=True)
        binding = replace(binding, dims=with_own_names(binding.dims, self._model.graph))
        # Without valid ports nothing is converted, but unsupported ops are still listed.
        mistakes = list(self.ports.mistakes(binding))
        outputs = tuple(each.name for each in self.ports.chosen_outputs(binding))
        bound = Bound({}, {}, outputs) if mistakes else self.ports.bind(binding)
        trained = trained_names(self._flat, outputs) if binding.has_runtime_weights else []
        converter = Converter(self._flat, bound, FoldingBudget(_COPIES * len(content)), trained)
        varying = {name for name in self._flat.inputs if name not in binding.constants}
        walk = _Walk(self._flat, converter, varying)
        walk.run(outputs)
        if walk.refusals:
            refusal = walk.refusals.mistake() if mistakes else walk.refusal(self.ports.inputs)
            mistakes.insert(0, refusal)
        if mistakes:
            raise ExceptionGroup("the model is refused", mistakes)
        if walk.failure:
            raise walk.failure
        graph = with_composites(converter.finish(outputs), trained)
        self.ports.check_output_dims(binding, graph.tensors)
        if bad := find_bad_weight(graph):
            raise _traced_to_weight(bad, self._flat, converter.builder.known).mistake()
        file = ModelFile(
            "onnx", content, outputs, bound.constants, converter.builder.origins(graph)
        )
        ports = dict(zip((*graph.inputs, *graph.outputs), (*graph.inputs, *outputs), strict=True))
        return replace(
            graph,
            model=file,
            trained=tuple(name for name in trained if name in graph.constants),
            quantization=converter.quantization(ports),
        )


def read(path: Path) -> OnnxModel:
    return OnnxModel(*read_model(path))


class _Walk:
    """Converts the nodes in order. It goes on past one that fails, to list all that are refused."""

    def __init__(self, flat: FlatGraph, converter: Converter, varying: set[str]) -> None:
        self._flat, self._converter, self._varying = flat, converter, varying
        self.refusals = support.Refusals()
        self.failure: Mistake | None = None
        """The first, since others may follow from it."""
        self._unfixed: list[str] = []
        """For each refusal that is only for want of a constant, the tensor that is none."""

    def run(self, outputs: Sequence[str]) -> None:
        for node in in_order(self._flat, outputs, self._converter.condition):
            try:
                if self._is_supported(node) and self._converter.can_convert(node):
                    self._converter.convert(node)
            except Unsupported as reason:
                self.refusals.add(node, str(reason))
            except Mistake as mistake:
                message = f"in {node.title}, {mistake}"
                self.failure = self.failure or Mistake(message, mistake.suggestion)
            if node.varies(self._varying) or stays_a_step(node):
                self._varying.update(filter(None, node.outputs))

    def _is_supported(self, node: Node) -> bool:
        if node.op not in support.SUPPORTED:
            self.refusals.add(node)
        elif settings := list(support.unsupported_settings(node, self._converter.needed)):
            self.refusals.add(node, ", ".join(settings))
        elif unfixed := support.unfixed_inputs(node, self._varying):
            self.refusals.add(node, support.unfixed_reason(node, unfixed[0]))
            self._unfixed.append(unfixed[0])
        else:
            return True
        return False

    def refusal(self, inputs: Sequence[Port]) -> Mistake:
        """It names the inputs to fix, if `constants` would mend all."""
        mistake = self.refusals.mistake()
        sources = self._flat.sources(self._unfixed, of_values=True) & self._varying
        ports = [each for each in inputs if each.name in sources]
        if len(self._unfixed) < len(self.refusals) or not ports or not all(map(_is_setting, ports)):
            return mistake
        return NeedsConstants(str(mistake), {each.name: self._example(each) for each in ports})

    def _example(self, port: Port) -> Array:
        """What the model compares the input with, or else ones."""
        shape, known = [int(size) for size in port.sizes or ()], self._converter.builder.known
        for node in self._flat.nodes:
            if node.op == "Equal" and port.name in node.inputs:
                for value in (known[name] for name in node.inputs if name in known):
                    if value.size == 1 and value.dtype.name == port.type_name:
                        return np.full(shape, value.item())
        return np.ones(shape, int)


def _is_setting(port: Port) -> bool:
    """Such as a sample rate, a flag or a shape."""
    if port.sizes is None or port.symbols or not port.dtype:
        return False
    return math.prod(map(int, port.sizes)) <= (1 if port.dtype.is_float else _LARGEST_SETTING)


def _traced_to_weight(bad: BadWeight, flat: FlatGraph, known: Mapping[str, Array]) -> BadWeight:
    """Blames the weight that a folded constant came from, since the user knows its name."""
    sources = flat.sources([bad.name], of_values=True)
    for name in (name for name in flat.weights if name in sources and name in known):
        if known[name].dtype.kind == "f" and not np.isfinite(known[name]).all():
            return first_bad(name, known[name], bad.output)
    return bad

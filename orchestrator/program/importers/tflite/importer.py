"""Turns a TFLite model into the same kind of graph that a recipe's `steps` give."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from orchestrator.fields import Mistake, abridged, expected
from orchestrator.program.bad_weights import BadWeight, find_bad_weight, first_bad
from orchestrator.program.graph import Graph, ModelFile
from orchestrator.program.importers.builder import FoldingBudget
from orchestrator.program.importers.ports import Binding, Bound, Port, Ports
from orchestrator.program.importers.tflite.builder import FoldingBuilder
from orchestrator.program.importers.tflite.file import read_file
from orchestrator.program.importers.tflite.network import Network, Operator, TensorInfo
from orchestrator.program.importers.tflite.refusals import refusals
from orchestrator.program.importers.tflite.trained import trained_names
from orchestrator.program.importers.tflite.translations import TRANSLATIONS
from orchestrator.program.importers.tflite.translations.elementwise import fused_activation
from orchestrator.program.importers.tflite.translations.view import AGAIN, OperatorView

_COPIES = 8
"""How many times their own size the folding of the weights may take."""


class TfliteModel:
    def __init__(self, content: bytes, network: Network) -> None:
        self._content, self._network = content, network
        inputs, outputs = (
            [_port(name, network.tensors[name]) for name in names]
            for names in (network.inputs, network.outputs)
        )
        self.ports = Ports(inputs, outputs)

    def to_graph(self, binding: Binding) -> Graph:
        """Raises a Mistake, or a group of them."""
        network = self._network
        live = network.operators_for(binding.outputs or network.outputs)
        if mistakes := [*refusals(network, live), *self.ports.mistakes(binding)]:
            raise ExceptionGroup("the model is refused", mistakes)
        bound = self.ports.bind(binding)
        importer = _Importer(network, bound)
        importer.run(live)
        trained = []
        if binding.has_runtime_weights:
            # The first run has shown which values the translations need.
            trained = trained_names(network, live, bound.outputs, importer.values_read)
            importer = _Importer(network, bound, set(trained))
            importer.run(live)
        graph = importer.finish(bound.outputs)
        self.ports.check_output_dims(binding, graph.tensors)
        if bad := find_bad_weight(graph):
            raise importer.traced_to_file(bad).mistake()
        origins = importer.origins(graph)
        file = ModelFile("tflite", self._content, bound.outputs, bound.constants, origins)
        return replace(graph, model=file, trained=tuple(n for n in trained if n in graph.constants))


def read(path: Path) -> TfliteModel:
    return TfliteModel(*read_file(path))


def _port(name: str, tensor: TensorInfo) -> Port:
    pairs = enumerate(zip(tensor.shape, tensor.signature, strict=True))
    sizes = tuple(f"{name}.{axis}" if min(both) < 0 else both[0] for axis, both in pairs)
    is_usable = min(tensor.shape, default=1) > 0
    return Port(name, tensor.type_name, sizes, tensor.shape if is_usable else None)


class _Importer:
    """Takes the operators in order, and translates each into steps."""

    def __init__(self, network: Network, bound: Bound, trained: Collection[str] = ()) -> None:
        self._tensors, self._trained = network.tensors, trained
        stored = {n: each.data for n, each in network.tensors.items() if each.data is not None}
        self._weights = {n: a for n, a in stored.items() if n not in network.inputs}
        self._weights |= bound.constants
        # Tensors may share a buffer, which then counts once.
        sizes = {array.ctypes.data: array.nbytes for array in self._weights.values()}
        budget = FoldingBudget(_COPIES * sum(sizes.values()))
        self._builder = FoldingBuilder(bound.inputs, network.tensors, budget)
        for name, array in self._weights.items():
            if name in trained:
                self._builder.graph.add_trained(name, array)
            else:
                self._builder.add_constant(name, array)
        self._results: dict[str, str] = {}
        """The graph's name for each tensor that an operator computes."""
        self.values_read: set[str] = set()
        """The tensors whose values a translation has needed."""

    def run(self, operators: Sequence[Operator]) -> None:
        for operator in operators:
            try:
                self._add(operator)
            except Mistake as mistake:
                raise Mistake(f"in {operator.title}, {mistake}", mistake.suggestion) from None

    def _add(self, operator: Operator) -> None:
        self._builder.graph.origin = operator.title
        view = OperatorView(
            self._builder,
            # The converter joins the names of all that it fuses into one operator.
            abridged(operator.outputs[0].split(";")[0]),
            [self._results.get(name, name) for name in operator.inputs],
            operator.options,
            [self._tensors[name].type_name for name in operator.outputs],
        )
        made = TRANSLATIONS[operator.kind](view)
        results = [fused_activation(view, made)] if isinstance(made, str) else made
        if any(operator.inputs[(most := max(view.asked_for) + 1) :]):
            raise expected(f"at most {most} input{'s' * (most > 1)}", len(operator.inputs), AGAIN)
        if len(results) != len(operator.outputs):
            raise expected(f"{len(results)} results", len(operator.outputs), AGAIN)
        for result, declared in zip(results, view.result_types, strict=True):
            is_widened = declared == "float16" and result in self._trained
            if (found := view.numpy_type(result).name) != declared and not is_widened:
                raise Mistake(f"expected a result of {found}, but the file says {declared}", AGAIN)
        self.values_read.update(operator.inputs[position] for position in view.values_read)
        self._results.update(zip(operator.outputs, results, strict=True))

    def finish(self, outputs: tuple[str, ...]) -> Graph:
        graph = self._builder.graph
        for name in dict.fromkeys(outputs):
            if result := self._results.get(name):
                graph.add_copy(name, result)
        return graph.finish(outputs)

    def origins(self, graph: Graph) -> dict[str, str]:
        return self._builder.graph.origins(graph)

    def traced_to_file(self, bad: BadWeight) -> BadWeight:
        """Blames the file's own tensor, with the position in its own layout."""
        for name in self._builder.origins(bad.name):
            if name in self._weights and not np.isfinite(self._weights[name]).all():
                return first_bad(name, self._weights[name], bad.output)
        return bad

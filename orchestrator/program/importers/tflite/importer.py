"""Turns a TFLite model into the same kind of graph that a recipe's `steps` give."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from orchestrator.dtypes import BY_NUMPY_NAME
from orchestrator.fields import Mistake, abridged, expected
from orchestrator.program.bad_weights import BadWeight, find_bad_weight, first_bad
from orchestrator.program.graph import Graph, ModelFile, Quantization, State, Tensor
from orchestrator.program.importers.builder import FoldingBudget
from orchestrator.program.importers.ports import Binding, Bound, Port, Ports
from orchestrator.program.importers.tflite.builder import FoldingBuilder
from orchestrator.program.importers.tflite.file import read_file
from orchestrator.program.importers.tflite.network import (
    ASSIGN,
    HANDLE,
    READ,
    Network,
    Operator,
    TensorInfo,
)
from orchestrator.program.importers.tflite.refusals import refusals
from orchestrator.program.importers.tflite.trained import trained_names
from orchestrator.program.importers.tflite.translations import TRANSLATIONS, quantized
from orchestrator.program.importers.tflite.translations.elementwise import fused_activation
from orchestrator.program.importers.tflite.translations.quantized.conversions import (
    with_float_weights,
)
from orchestrator.program.importers.tflite.translations.quantized.scaling import per_tensor
from orchestrator.program.importers.tflite.translations.view import AGAIN, OperatorView
from orchestrator.program.importers.tflite.variables import flow_for
from orchestrator.program.inference import MAX_PORTS

_COPIES = 8
"""How many times their own size the folding of the weights may take."""
_UNPACKING = ("DEQUANTIZE", "DENSIFY")


class TfliteModel:
    data_files = ()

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
        flow = flow_for(network, binding.outputs or network.outputs)
        if mistakes := [*refusals(network, flow), *self.ports.mistakes(binding)]:
            raise ExceptionGroup("the model is refused", mistakes)
        bound = self.ports.bind(binding)
        importer = _Importer(network, bound)
        importer.run(flow.operators)
        trained = []
        if binding.has_runtime_weights:
            # The first run has shown which values the translations need.
            trained = trained_names(network, flow, bound.outputs, importer.values_read)
            importer = _Importer(network, bound, set(trained))
            importer.run(flow.operators)
        # An output that only carries state has its variable's name in the model.
        hidden = {t: variable for variable, t in flow.nexts.items() if t not in bound.outputs}
        graph = importer.finish((*bound.outputs, *hidden))
        if (count := len(graph.inputs) + len(graph.outputs)) > MAX_PORTS:
            what = f"at most {MAX_PORTS} inputs and outputs, with a variable as one of each"
            raise expected(what, count, "join some of them")
        state = {
            variable: State(tensor, importer.initials[variable], tensor not in hidden)
            for variable, tensor in flow.nexts.items()
        }
        self.ports.check_output_dims(binding, graph.tensors)
        if bad := find_bad_weight(graph):
            raise importer.traced_to_file(bad).mistake()
        outputs, origins = (*bound.outputs, *hidden.values()), importer.origins(graph)
        file = ModelFile("tflite", self._content, outputs, bound.constants, origins)
        trained = [name for name in trained if name in graph.constants]
        graph = replace(graph, model=file, state=state, trained=tuple(trained))
        return replace(graph, quantization=dict(_port_scales(network, graph, outputs)))


def read(path: Path) -> TfliteModel:
    return TfliteModel(*read_file(path))


def _port(name: str, tensor: TensorInfo) -> Port:
    pairs = enumerate(zip(tensor.shape, tensor.signature, strict=True))
    sizes = tuple(f"{name}.{axis}" if min(both) < 0 else both[0] for axis, both in pairs)
    is_usable = min(tensor.shape, default=1) > 0
    return Port(name, tensor.type_name, sizes, tensor.shape if is_usable else None)


def _port_scales(
    network: Network, graph: Graph, outputs: Sequence[str]
) -> Iterator[tuple[str, Quantization]]:
    """`outputs` has the model's name for each output of the graph."""
    in_model = dict(zip(graph.outputs, outputs, strict=True))
    for name in (*graph.arguments, *graph.results):
        if (tensor := network.tensors[in_model.get(name, name)]).is_quantized:
            yield name, per_tensor(tensor, repr(abridged(name)))


def _read(view: OperatorView) -> str:
    if not view.optional(0):
        message = "expected a variable with a value, but nothing initialises it"
        raise Mistake(message, AGAIN)
    return view.input(0)


class _Importer:
    """Takes the operators in order, and translates each into steps."""

    def __init__(self, network: Network, bound: Bound, trained: Collection[str] = ()) -> None:
        self._network, self._tensors, self._trained = network, network.tensors, trained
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
        self._stored = set(self._weights)
        """The weights, also once they are dense and widened."""
        self.initials: dict[str, str | float] = {}
        """Of each variable that is state."""

    def run(self, operators: Sequence[Operator]) -> None:
        for operator in operators:
            try:
                if operator.kind == HANDLE:
                    self._add_state(operator.outputs[0], operator.inputs[0])
                elif operator.kind == ASSIGN:
                    self._check_next(*operator.inputs)
                else:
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
            [self._tensors.get(name) for name in operator.inputs],
            [self._tensors[name] for name in operator.outputs],
            is_initializer=bool(operator.subgraph),
        )
        made = self._translated(operator, view)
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
        if operator.kind in _UNPACKING and operator.inputs[0] in self._stored:
            self._stored.update(operator.outputs)

    def _translated(self, operator: Operator, view: OperatorView) -> str | list[str]:
        if operator.kind == READ:
            return _read(view)
        if self._network.is_quantized(operator):
            made = quantized.TRANSLATIONS[operator.kind](view)
            return [made] if isinstance(made, str) else made
        if self._network.is_hybrid(operator):
            view = with_float_weights(view)
        return TRANSLATIONS[operator.kind](view)

    def _add_state(self, variable: str, tensor: str) -> None:
        """`tensor` is its initial value. A state begins as a constant, so one that is computed
        cannot come from weights at run time."""
        builder, initial = self._builder, self._results.get(tensor, tensor)
        if tensor not in self._stored:
            self.values_read.add(tensor)
        builder.graph.add_input(variable, self._type_of(tensor))
        if initial in self._trained:
            self.initials[variable] = initial
        elif (value := builder.values.get(initial)) is None:
            raise Mistake("expected a constant as the variable's initial value", AGAIN)
        elif not any(value.tobytes()):
            self.initials[variable] = 0
        else:
            self.initials[variable] = name = builder.graph.fresh_name(f"{variable}/initial")
            builder.add_constant(name, value)

    def _check_next(self, variable: str, tensor: str) -> None:
        if (found := self._type_of(tensor)) != (wanted := self._type_of(variable)):
            message = f"expected {wanted} for {abridged(variable)!r}, as it begins, got {found}"
            raise Mistake(
                message, "a variable keeps its shape, so leave the inputs' sizes as they are"
            )

    def _type_of(self, tensor: str) -> Tensor:
        graph, name = self._builder.graph, self._results.get(tensor, tensor)
        return Tensor(BY_NUMPY_NAME[graph.numpy_type(name).name], graph.shape(name))

    def finish(self, outputs: tuple[str, ...]) -> Graph:
        graph = self._builder.graph
        for name in dict.fromkeys(outputs):
            if result := self._results.get(name):
                graph.add_copy(name, result)
        return graph.finish(outputs, [n for n in self.initials.values() if isinstance(n, str)])

    def origins(self, graph: Graph) -> dict[str, str]:
        return self._builder.graph.origins(graph)

    def traced_to_file(self, bad: BadWeight) -> BadWeight:
        """Blames the file's own tensor, with the position in its own layout."""
        for name in self._builder.origins(bad.name):
            if name in self._weights and not np.isfinite(self._weights[name]).all():
                return first_bad(name, self._weights[name], bad.output)
        return bad

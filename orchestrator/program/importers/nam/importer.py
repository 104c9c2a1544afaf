"""Turns a NAM model into the graph for a whole signal, which a pass then makes a stream.

Each weight tensor is a constant in the file's own layout, and only steps rearrange it. So the
graph also serves for weights that come at run time.
"""

import math
from dataclasses import replace
from pathlib import Path

from orchestrator.fields import Mistake, expected
from orchestrator.program.graph import Graph, ModelFile, Tensor
from orchestrator.program.importers.builder import GraphBuilder
from orchestrator.program.importers.nam.config import WaveNet
from orchestrator.program.importers.nam.file import Entry, Network, read_file
from orchestrator.program.importers.nam.layout import layout
from orchestrator.program.importers.nam.lstm import add_lstm
from orchestrator.program.importers.nam.steps import Steps
from orchestrator.program.importers.nam.wavenet import add_wavenet
from orchestrator.program.importers.ports import Binding, Port, Ports
from orchestrator.reference.kernels import Array


class NamModel:
    data_files = ()
    ports = Ports([Port("input", "float32", ("time",))], [Port("output", "float32", ("time",))])

    def __init__(self, file: Entry) -> None:
        self._submodels = file.submodels()
        # A submodel is checked only once it is chosen, so that it cannot bar the others.
        self._only = None if self._submodels else file.network()
        self.submodel_count = len(self._submodels)
        """0 if the file is no container."""
        rates = (each.sample_rate() for each in (file, *reversed(self._submodels)))
        self.sample_rate: float | None = next(filter(None, rates), None)

    def to_graph(self, binding: Binding) -> Graph:
        """Raises a Mistake, or a group of them."""
        network = self._chosen(binding.submodel)
        if binding.constants:
            message = "expected no constants, since a NAM model's only input is its signal"
            raise Mistake(message, "remove the key", "constants")
        if mistakes := list(self.ports.mistakes(binding)):
            raise ExceptionGroup("the model is refused", mistakes)
        bound, weights = self.ports.bind(binding), _tensors(network)
        builder = GraphBuilder(bound.inputs, ["input", "output", *weights])
        builder.known.update(weights)
        if isinstance(network.config, WaveNet):
            result = add_wavenet(Steps(builder), network.config, "input")
        else:
            result = add_lstm(Steps(builder), network.config, "input")
        builder.add_step("output", "reshape", [result], {"shape": [-1]})
        graph = builder.finish(bound.outputs)
        graph = replace(graph, model=ModelFile("nam", network.content, bound.outputs))
        return _with_trained(graph, weights) if binding.has_runtime_weights else graph

    def _chosen(self, index: int | None) -> Network:
        if self._only:
            if index is not None:
                message = "expected no submodel, since the file holds only one model"
                raise Mistake(message, "remove the key", "submodel")
            return self._only
        last = self.submodel_count - 1
        if index is not None and not 0 <= index <= last:
            mistake = expected(f"a submodel from 0 to {last}", index, "the default is the last")
            mistake.key = "submodel"
            raise mistake
        return self._submodels[last if index is None else index].network()


def read(path: Path) -> NamModel:
    return NamModel(read_file(path))


def _tensors(network: Network) -> dict[str, Array]:
    tensors, start = {}, 0
    for name, shape in layout(network.config):
        end = start + math.prod(shape)
        tensors[name], start = network.weights[start:end].reshape(shape), end
    return tensors


def _with_trained(graph: Graph, weights: dict[str, Array]) -> Graph:
    """Brings back the unused weights too, since the caller's flat array has them."""
    tensors = {**graph.tensors, **{name: Tensor.of(array) for name, array in weights.items()}}
    constants = {**weights, **graph.constants}
    return replace(graph, constants=constants, tensors=tensors, trained=tuple(weights))

"""Stores a program's graph, weights and samples in its build folder, so that the build can be
verified without the recipe.

The graph is JSON. The weights file and the samples file hold raw arrays with no header or padding,
each row-major and little-endian, so they can be read without a copy.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from orchestrator.dtypes import DType
from orchestrator.errors import BuildError
from orchestrator.manifest import REFERENCE_FOLDER
from orchestrator.program.graph import (
    Graph,
    ModelFile,
    Quantization,
    State,
    Step,
    Tensor,
    float_type,
)
from orchestrator.program.importers.formats import FORMATS
from orchestrator.program.inference import MAX_PORTS, MAX_STEPS, check_size, check_state, infer
from orchestrator.program.model import Program
from orchestrator.program.ops import OPS
from orchestrator.program.ops.base import TensorType
from orchestrator.program.stream.timing import Timeline
from orchestrator.program.trial_data import (
    MAX_SAMPLE_FRAMES,
    MAX_SAMPLES,
    Domain,
    Samples,
    TrialData,
    check_domain,
    in_a_call,
)
from orchestrator.reference.kernels import Array


class _Stored(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _StoredStep(_Stored):
    name: str
    op: str
    args: list[str | float]
    attributes: dict[str, Any]


class _StoredSamples(_Stored):
    count: Annotated[int, Field(ge=1, le=MAX_SAMPLES)]
    outputs: list[str]
    """The samples file holds one array for each input, and then one for each of these."""
    tolerance: float
    frames: Annotated[int, Field(ge=1, le=MAX_SAMPLE_FRAMES)] | None = None
    """In each sample of a stream."""


class _StoredModel(_Stored):
    format: str
    outputs: list[str]
    constants: dict[str, tuple[TensorType, tuple[int, ...]]] = {}
    """The inputs that the recipe fixes. They follow the graph's constants in the weights file."""


class _StoredGraph(_Stored):
    dtype: DType
    inputs: dict[str, tuple[int, ...]]
    constants: dict[str, tuple[int, ...]]
    """Their shapes, in the order of the weights file."""
    steps: list[_StoredStep]
    outputs: list[str]
    dtypes: dict[str, TensorType] | None = None
    """Of the inputs and constants whose type is not `dtype`."""
    model: _StoredModel | None = None
    is_from_onnx: Annotated[bool, Field(exclude=True)] = False
    """What orch 0.1.0 wrote in the place of `model`."""
    domains: dict[str, Domain] | None = None
    samples: _StoredSamples | None = None
    state: dict[str, State] | None = None
    time_axes: dict[str, int] | None = None
    trained: list[str] | None = None
    quantization: dict[str, Quantization] | None = None


class ReferenceFiles(NamedTuple):
    """Paths relative to the build folder, as the manifest lists them."""

    graph: str
    weights: str
    samples: str
    models: Mapping[str, str]
    """By the format. A program has at most one."""

    @property
    def all(self) -> list[str]:
        return [self.graph, self.weights, self.samples, *self.models.values()]


def reference_files(program_name: str) -> ReferenceFiles:
    stem = f"{REFERENCE_FOLDER}/{program_name}"
    models = {format: f"{stem}.{format}" for format in FORMATS}
    return ReferenceFiles(
        f"{stem}.graph.json", f"{stem}.weights.bin", f"{stem}.samples.bin", models
    )


def write_reference(program: Program, folder: Path) -> list[str]:
    """Returns the names of the files."""
    graph, samples, files = program.graph, program.trial_data.samples, reference_files(program.name)
    description = _describe(graph, program.trial_data).model_dump(mode="json", exclude_none=True)
    contents: dict[str, Iterable[bytes | memoryview]] = {
        files.graph: [f"{json.dumps(description)}\n".encode()],
        files.weights: _pack(graph.constants),
    }
    if model := graph.model:
        contents[files.weights] = chain(contents[files.weights], _pack(model.constants))
        contents[files.models[model.format]] = [model.content]
    if samples:
        contents[files.samples] = chain(_pack(samples.inputs), _pack(samples.outputs))
    (folder / REFERENCE_FOLDER).mkdir(exist_ok=True)
    for name, parts in contents.items():
        with (folder / name).open("wb") as file:
            file.writelines(parts)
    return list(contents)


def _describe(graph: Graph, data: TrialData) -> _StoredGraph:
    samples = None
    if data.samples:
        count, outputs = len(data.samples), list(data.samples.outputs)
        samples = _StoredSamples(count=count, outputs=outputs, tolerance=data.samples.tolerance)
        for name in graph.time_axes.keys() & data.samples.inputs:
            samples.frames = data.samples.inputs[name].shape[1 + graph.time_axes[name]]
    dtypes = {name: graph.tensors[name].dtype for name in (*graph.inputs, *graph.constants)}
    return _StoredGraph(
        dtype=graph.dtype,
        inputs={name: tensor.shape for name, tensor in graph.inputs.items()},
        constants={name: array.shape for name, array in graph.constants.items()},
        steps=[
            _StoredStep(
                name=step.name,
                op=step.op.name,
                args=list(step.args),
                attributes=step.op.model_dump(mode="json", exclude_none=True),
            )
            for step in graph.steps
        ],
        outputs=list(graph.outputs),
        dtypes={name: dtype for name, dtype in dtypes.items() if dtype is not graph.dtype} or None,
        model=_describe_model(graph.model) if graph.model else None,
        domains=dict(data.domains) or None,
        samples=samples,
        state=dict(graph.state) or None,
        time_axes=dict(graph.time_axes) or None,
        trained=list(graph.trained) or None,
        quantization=dict(graph.quantization) or None,
    )


def _describe_model(model: ModelFile) -> _StoredModel:
    fixed = {name: (Tensor.of(each).dtype, each.shape) for name, each in model.constants.items()}
    return _StoredModel(format=model.format, outputs=list(model.outputs), constants=fixed)


def load_reference(program_name: str, contents: Mapping[str, bytes]) -> Graph:
    """Rebuilds and validates the graph, since the files are untrusted. The weights are not
    copied."""
    files = reference_files(program_name)
    with _reading(files, contents) as stored:
        weights, model = memoryview(_content(files.weights, contents)), None
        if stored.is_from_onnx:
            stored.model = _StoredModel(format="onnx", outputs=stored.outputs)
        if source := stored.model:
            if len(source.outputs) != len(stored.outputs):
                raise ValueError("it has other outputs than its model")
            fixed = {name: check_size(Tensor(*each)) for name, each in source.constants.items()}
            end = len(weights) - sum(each.bytes for each in fixed.values())
            content = _content(files.models[source.format], contents)
            constants, weights = _unpack(weights[end:], fixed), weights[:end]
            model = ModelFile(source.format, content, tuple(source.outputs), constants)
        return _rebuild(stored, weights, model)


def load_trial_data(program_name: str, graph: Graph, contents: Mapping[str, bytes]) -> TrialData:
    files = reference_files(program_name)
    with _reading(files, contents) as stored:
        domains = stored.domains or {}
        for name, domain in domains.items():
            check_domain(domain, graph.inputs[name])
        if not (samples := stored.samples):
            return TrialData(domains)
        if not graph.arguments or not set(graph.results).issuperset(samples.outputs):
            raise ValueError("its samples are not of its inputs and outputs")
        stacked = {}
        for name in [*graph.arguments, *samples.outputs]:
            tensor = in_a_call(graph, name, samples.frames or 1)
            stacked[name] = Tensor(tensor.dtype, (samples.count, *tensor.shape))
        arrays = _unpack(_content(files.samples, contents), stacked)
        inputs = {name: arrays.pop(name) for name in graph.arguments}
        return TrialData(domains, Samples(inputs, arrays, samples.tolerance))


@contextmanager
def _reading(files: ReferenceFiles, contents: Mapping[str, bytes]) -> Iterator[_StoredGraph]:
    try:
        yield _StoredGraph.model_validate_json(_content(files.graph, contents))
    except (KeyError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise BuildError(f"{files.graph} is no graph that this orch knows: {cause}") from None


def _content(name: str, contents: Mapping[str, bytes]) -> bytes:
    if name not in contents:
        raise BuildError(f"it cannot be checked without {name}")
    return contents[name]


def _rebuild(stored: _StoredGraph, weights: memoryview, model: ModelFile | None) -> Graph:
    dtype, ports = stored.dtype, len(stored.inputs) + len(stored.outputs)
    if not dtype.is_float or len(stored.steps) > MAX_STEPS or ports > MAX_PORTS:
        raise ValueError("it is beyond what a recipe allows")
    shapes = stored.inputs | stored.constants
    dtypes = dict.fromkeys(shapes, dtype) | (stored.dtypes or {})
    tensors = {name: check_size(Tensor(dtypes[name], shape)) for name, shape in shapes.items()}
    inputs = {name: tensors[name] for name in stored.inputs}
    constants = _unpack(weights, {name: tensors[name] for name in stored.constants})
    steps = tuple(
        Step(each.name, OPS[each.op].model_validate(each.attributes), tuple(each.args))
        for each in stored.steps
    )
    for step in steps:
        tensors[step.name] = infer(step, tensors, float_type(inputs.values()))
    if len(tensors) != len(stored.inputs) + len(constants) + len(steps):
        raise ValueError("a name is used twice")
    if not stored.outputs or not tensors.keys() >= set(stored.outputs):
        raise ValueError("it lacks an output")
    state, axes, trained = stored.state or {}, stored.time_axes or {}, tuple(stored.trained or ())
    outputs, scales = tuple(stored.outputs), stored.quantization or {}
    graph = Graph(inputs, constants, steps, outputs, tensors, model, state, axes, trained, scales)
    initial = {each.initial for each in state.values() if isinstance(each.initial, str)}
    if not (
        state.keys() <= inputs.keys()
        and {each.next for each in state.values()} <= set(graph.outputs)
        and initial.union(trained) <= constants.keys()
        and all(0 <= axis < len(tensors[name].shape) for name, axis in axes.items())
        and bool(axes) == bool(axes.keys() & inputs)
    ):
        raise ValueError("its state, time axes or weights are not among its tensors")
    for name, each in state.items():
        check_state(name, each, tensors)
    if axes:
        Timeline(graph)  # Raises unless the stream is causal.
    return graph


def _pack(arrays: Mapping[str, Array]) -> Iterator[memoryview]:
    for array in arrays.values():
        yield array.astype(_file_dtype(Tensor.of(array)), copy=False).data


def _unpack(content: bytes | memoryview, tensors: Mapping[str, Tensor]) -> dict[str, Array]:
    """The reverse of `_pack`. The arrays are views of `content`."""
    if len(content) != sum(tensor.bytes for tensor in tensors.values()):
        raise ValueError("its tensors and their file differ in size")
    arrays, offset = {}, 0
    for name, tensor in tensors.items():
        flat = np.frombuffer(content, _file_dtype(tensor), tensor.count, offset)
        arrays[name] = flat.reshape(tensor.shape)
        offset += tensor.bytes
    return arrays


def _file_dtype(tensor: Tensor) -> np.dtype[Any]:
    return np.dtype(tensor.dtype.numpy_name).newbyteorder("<")

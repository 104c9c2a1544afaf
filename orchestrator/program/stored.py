"""A program's graph and weights in a build's folder, for verifying it without the recipe."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from orchestrator.dtypes import DType
from orchestrator.errors import BuildError
from orchestrator.manifest import REFERENCE_FOLDER
from orchestrator.program.graph import Graph, Step, Tensor
from orchestrator.program.inference import MAX_PORTS, MAX_STEPS, check_size, infer
from orchestrator.program.ops import OPS


class _Stored(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _StoredStep(_Stored):
    name: str
    op: str
    args: list[str | float]
    attributes: dict[str, Any]


class _StoredGraph(_Stored):
    dtype: DType
    inputs: dict[str, tuple[int, ...]]
    constants: dict[str, tuple[int, ...]]
    """In the weights file they follow each other in this order, row-major and little-endian."""
    steps: list[_StoredStep]
    outputs: list[str]
    is_from_onnx: bool = False


def reference_files(program_name: str) -> tuple[str, str, str]:
    """The graph's, the weights' and the ONNX model's, as the manifest names them."""
    stem = f"{REFERENCE_FOLDER}/{program_name}"
    return f"{stem}.graph.json", f"{stem}.weights.bin", f"{stem}.onnx"


def write_reference(program_name: str, graph: Graph, folder: Path) -> tuple[str, ...]:
    stored = _StoredGraph(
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
        is_from_onnx=graph.onnx_model is not None,
    )
    graph_file, weights_file, model_file = reference_files(program_name)
    (folder / REFERENCE_FOLDER).mkdir(exist_ok=True)
    (folder / graph_file).write_bytes(f"{json.dumps(stored.model_dump(mode='json'))}\n".encode())
    with (folder / weights_file).open("wb") as file:
        for array in graph.constants.values():
            file.write(array.astype(_little_endian(graph.dtype), copy=False).data)
    if graph.onnx_model is None:
        return graph_file, weights_file
    (folder / model_file).write_bytes(graph.onnx_model)
    return graph_file, weights_file, model_file


def load_reference(program_name: str, contents: Mapping[str, bytes]) -> Graph:
    """From the files' contents, which anyone may have written. The weights are not copied."""
    graph_file, weights_file, model_file = reference_files(program_name)

    def content(name: str) -> bytes:
        if name not in contents:
            raise BuildError(f"program {program_name} cannot be checked without {name}")
        return contents[name]

    try:
        stored = _StoredGraph.model_validate_json(content(graph_file))
        model = content(model_file) if stored.is_from_onnx else None
        return _rebuild(stored, content(weights_file), model)
    except (KeyError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise BuildError(f"{graph_file} is no graph that this orch knows: {cause}") from None


def _rebuild(stored: _StoredGraph, weights: bytes, onnx_model: bytes | None) -> Graph:
    dtype, ports = stored.dtype, len(stored.inputs) + len(stored.outputs)
    if not dtype.is_float or len(stored.steps) > MAX_STEPS or ports > MAX_PORTS:
        raise ValueError("it is beyond what a recipe allows")
    shapes = stored.inputs | stored.constants
    tensors = {name: check_size(Tensor(dtype, shape)) for name, shape in shapes.items()}
    if len(weights) != sum(tensors[name].bytes for name in stored.constants):
        raise ValueError("its constants and the weights differ in size")
    constants, offset = {}, 0
    for name, shape in stored.constants.items():
        flat = np.frombuffer(weights, _little_endian(dtype), tensors[name].count, offset)
        constants[name], offset = flat.reshape(shape), offset + flat.nbytes
    steps = tuple(
        Step(each.name, OPS[each.op].model_validate(each.attributes), tuple(each.args))
        for each in stored.steps
    )
    for step in steps:
        tensors[step.name] = infer(step, tensors, dtype)
    if len(tensors) != len(stored.inputs) + len(constants) + len(steps):
        raise ValueError("a name is used twice")
    if not stored.outputs or not tensors.keys() >= set(stored.outputs):
        raise ValueError("it lacks an output")
    inputs = {name: tensors[name] for name in stored.inputs}
    return Graph(inputs, constants, steps, tuple(stored.outputs), tensors, onnx_model)


def _little_endian(dtype: DType) -> str:
    return f"<f{dtype.size}"

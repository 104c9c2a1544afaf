"""Evaluates the original ONNX model for the verifier, independently of the importer."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from orchestrator.errors import BuildError, EvaluationError
from orchestrator.program.graph import ModelFile
from orchestrator.program.importers.onnx.file import external_tensors
from orchestrator.program.importers.onnx.flattening import FlatGraph, flatten
from orchestrator.program.importers.onnx.nodes import Node, first_line, levels_name
from orchestrator.program.importers.onnx.oracle.deferred import Deferred, can_defer, whole
from orchestrator.program.importers.onnx.oracle.elementwise import cast_type
from orchestrator.program.importers.onnx.oracle.evaluation import Evaluator, perturbed
from orchestrator.program.importers.onnx.oracle.quantized import QUANTIZING
from orchestrator.program.importers.onnx.ordering import in_order
from orchestrator.program.reference.slabs import MOST_ELEMENTS
from orchestrator.reference.kernels import Array

# Step functions. They are exact, and would turn a perturbed last bit into a large jump.
_STEPWISE = ("Ceil", "Floor", "Mod", "Round", "Sign")

_Values = dict[str, Array | Deferred]


class Original:
    """What depends on the inputs is computed in float64, and constants in their own types."""

    def __init__(self, file: ModelFile) -> None:
        try:
            model = onnx.load_model_from_string(file.content)
        except DecodeError:
            raise BuildError("the stored ONNX model is damaged") from None
        if external_tensors(model):
            raise BuildError("the stored ONNX model has its weights in another file")
        with _as_evaluation_error():
            flat = flatten(model)
            needed = flat.sources(file.outputs)
            weights = {name: each for name, each in flat.weights.items() if name in needed}
            # The calls of a function share its tensors.
            distinct = {id(each): each for each in weights.values()}
            arrays = {key: _array_within(file.content, each) for key, each in distinct.items()}
        self._constants = {name: arrays[id(each)] for name, each in weights.items()}
        self._constants |= file.constants
        self._graph = _detached(flat)
        self._outputs = dict.fromkeys(file.outputs)
        self.inputs = [name for name in flat.inputs if name not in file.constants]
        self.initial_state: dict[str, Array] = {}
        self._varying = set(self.inputs)
        self._types: dict[str, np.dtype[Any]] = {}
        """Those of the varying tensors in the model, where floats may be narrower than here."""
        self._plan: dict[Node, Evaluator] = {}
        """The nodes in order. The first evaluation makes it, since an If may ask for a shape."""
        self._last_users: dict[str, Node] = {}
        self._chosen: Mapping[str, Array] = {}

    @property
    def has_rounded_constants(self) -> bool:
        return any(
            node.op == "DequantizeLinear" or (evaluator.is_inexact and not self._varies(node))
            for node, evaluator in self._plan.items()
        )

    @property
    def rounded_steps(self) -> list[str]:
        """A model's input has no rounding error, so its ties stay ONNX's to break."""
        return [
            levels_name(node.outputs[0])
            for node in self._plan
            if node.op in QUANTIZING
            and (node.op != "QuantizeLinear" or node.input(0) not in self.inputs)
        ]

    def with_ties_as_in(self, levels: Mapping[str, Array]) -> "Original":
        tied = copy.copy(self)
        tied._chosen = levels
        return tied

    def _varies(self, node: Node) -> bool:
        """Dequantised weights count too, so that they are exact in float64."""
        return node.op == "DequantizeLinear" or node.varies(self._varying)

    def evaluate(
        self, inputs: Mapping[str, Array], random: np.random.Generator | None = None
    ) -> _Values:
        """The inputs must have the same shapes in every call. With `random`, constants are
        perturbed as another correct implementation might round them. The first call must be without
        it."""
        with _as_evaluation_error():
            if not self._plan:
                self._make_plan(inputs)
            values: _Values = {**self._constants, **inputs}
            for node, evaluator in self._plan.items():
                values |= self._results(node, evaluator, values, random)
                for name in node.inputs:
                    if self._last_users[name] is node and name not in self._outputs:
                        values.pop(name, None)
            return {name: values[name] for name in self._outputs}

    def _make_plan(self, inputs: Mapping[str, Array]) -> None:
        self._types = {name: array.dtype for name, array in inputs.items()}
        values: _Values = {**self._constants, **inputs}
        plan: dict[Node, Evaluator] = {}
        pending: list[Node] = []

        def decide(condition: str) -> bool:
            if condition in self._varying:
                raise ValueError("an If depends on the inputs")
            for node in pending:
                for name, value in self._results(node, plan[node], values, None).items():
                    is_constant = name not in self._varying
                    values[name] = value if is_constant else self._stand_in(name, value)
            pending.clear()
            return bool(whole(values[condition]).item())

        for node in in_order(self._graph, self._outputs, decide):
            plan[node] = Evaluator(node)
            pending.append(node)
            if self._varies(node):
                self._varying.update(filter(None, node.outputs))
        self._plan = plan
        self._last_users = {name: node for node in plan for name in node.inputs}

    def _stand_in(self, name: str, value: Array | Deferred) -> Array:
        """For a varying tensor of which only the shape and the type matter. It takes no memory."""
        return np.broadcast_to(np.zeros((), self._types[name]), value.shape)

    def _results(
        self, node: Node, evaluator: Evaluator, values: _Values, random: np.random.Generator | None
    ) -> Mapping[str, Array | Deferred]:
        args = {name: values[name] for name in node.inputs if name}
        if not self._varies(node):
            known = {
                name: self._stand_in(name, each) if name in self._varying else whole(each)
                for name, each in args.items()
            }
            return self._constant_results(node, evaluator, known, random)
        results: Mapping[str, Array | Deferred]
        float_type = self._float_type(node, args)
        if _is_cast_to_float(node, args):
            x = args[node.inputs[0]]
            results = {node.outputs[0]: x if x.dtype.kind == "f" else whole(x).astype(np.float64)}
        elif node.op in QUANTIZING:
            chosen = self._chosen.get(levels_name(node.outputs[0]))
            results = evaluator.in_float64({n: whole(a) for n, a in args.items()}, chosen=chosen)
        elif can_defer(node, args):
            results = {node.outputs[0]: Deferred(node, args, partial(_only_result, evaluator))}
        else:
            results = evaluator.in_float64({name: whole(each) for name, each in args.items()})
        if node.op == "DequantizeLinear":
            # Where a sum of levels is exactly 0, that of their values is only nearly so.
            results = {name: perturbed(whole(each), random) for name, each in results.items()}
        for name, each in results.items():
            self._types[name] = float_type if each.dtype.kind == "f" else each.dtype
        return results

    def _float_type(self, node: Node, args: _Values) -> np.dtype[Any]:
        """What the node's results are in the model, if they are floats."""
        if node.op == "Cast":
            return cast_type(node)
        types = [self._types.get(name, args[name].dtype) for name in node.inputs if name]
        types = types[-1:] if node.op in ("CastLike", "OneHot") else types
        return next((each for each in types if each.kind == "f"), np.dtype(np.float32))

    def _constant_results(
        self,
        node: Node,
        evaluator: Evaluator,
        args: Mapping[str, Array],
        random: np.random.Generator | None,
    ) -> dict[str, Array]:
        if not any(name in self._constants for name in node.outputs):
            self._constants |= evaluator.in_own_types(args)
        results = {name: self._constants[name] for name in node.outputs if name in self._constants}
        if random is not None and node.op not in _STEPWISE:
            for name, other in evaluator.in_own_types(args, random).items():
                if other.dtype.kind == "f" and other.shape == results[name].shape:
                    results[name] = other
        return results


def _is_cast_to_float(node: Node, args: _Values) -> bool:
    """Such a cast does not round here, as no other op does."""
    if node.op == "CastLike":
        return args[node.inputs[1]].dtype.kind == "f"
    return node.op == "Cast" and cast_type(node).kind == "f"


def _detached(flat: FlatGraph) -> FlatGraph:
    """A copy without weights: a reference to any part of the model keeps all of it in memory."""
    copies: dict[int, Any] = {}
    nodes = [replace(node, given=copy.deepcopy(node.given, copies)) for node in flat.nodes]
    producers = {name: node for node in nodes for name in node.outputs if name}
    return FlatGraph([*flat.inputs, *flat.weights], nodes, {}, producers)


def _array_within(content: bytes, tensor: onnx.TensorProto) -> Array:
    """Large weights are a view of the file's own bytes, which are in memory anyway."""
    array = onnx.numpy_helper.to_array(tensor)
    if array.size < MOST_ELEMENTS or array.dtype.kind == "O":
        return array
    if (start := content.find(array.reshape(-1).view(np.uint8).data)) < 0:
        return array
    return np.frombuffer(content, array.dtype, array.size, start).reshape(array.shape)


def _only_result(evaluator: Evaluator, args: Mapping[str, Array]) -> Array:
    with _as_evaluation_error():
        [result] = evaluator.in_float64(args).values()
    return result


@contextmanager
def _as_evaluation_error() -> Iterator[None]:
    try:
        yield
    except (MemoryError, OSError):
        raise
    except Exception as error:  # The evaluator lets whatever numpy raises through.
        message = f"the ONNX model cannot be evaluated: {first_line(error)}"
        raise EvaluationError(message) from None

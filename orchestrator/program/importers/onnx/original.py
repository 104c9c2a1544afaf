"""Evaluates the original ONNX model for the verifier, independently of the importer."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from orchestrator.errors import BuildError, EvaluationError
from orchestrator.program.graph import ModelFile
from orchestrator.program.importers.onnx import nodes
from orchestrator.program.importers.onnx.deferred import Deferred, can_defer, whole
from orchestrator.program.importers.onnx.evaluation import Evaluator
from orchestrator.program.reference.slabs import MOST_ELEMENTS
from orchestrator.reference.kernels import Array

# Step functions. They are exact, and would turn a perturbed last bit into a large jump.
_STEPWISE = ("Ceil", "Floor", "Mod", "Round", "Sign")


class Original:
    """What depends on the inputs is computed in float64, and constants in their own types."""

    def __init__(self, file: ModelFile) -> None:
        content = file.content
        try:
            model = onnx.load_model_from_string(content)
        except DecodeError:
            raise BuildError("the stored ONNX model is damaged") from None
        graph, opset = model.graph, nodes.opset_of(model) or 0
        if any(map(onnx.external_data_helper.uses_external_data, graph.initializer)):
            raise BuildError("the stored ONNX model has its weights in another file")
        # Copied, since a reference to a node would keep the whole model in memory.
        live = [copy.deepcopy(node) for node in nodes.live_nodes(graph.node, graph.output)]
        with _as_evaluation_error():
            self._nodes = [(node, Evaluator(node, opset)) for node in live]
            self._constants = {t.name: _array_within(content, t) for t in graph.initializer}
        self._varying = nodes.varying_names(graph, live)
        self._last_users = {name: node for node in live for name in node.input}
        self.inputs = [each.name for each in nodes.free_inputs(graph)]
        self.outputs = list(dict.fromkeys(each.name for each in graph.output))

    @property
    def has_rounded_constants(self) -> bool:
        return any(e.is_inexact and not nodes.varies(n, self._varying) for n, e in self._nodes)

    def evaluate(
        self, inputs: Mapping[str, Array], random: np.random.Generator | None = None
    ) -> dict[str, Array | Deferred]:
        """The inputs must have the same shapes in every call. With `random`, constants are
        perturbed as another correct implementation might round them. The first call must be without
        it."""
        values: dict[str, Array | Deferred] = {**self._constants, **inputs}
        dtype = next((array.dtype for array in inputs.values()), None)
        with _as_evaluation_error():
            for node, evaluator in self._nodes:
                args = {name: values[name] for name in node.input if name}
                if not nodes.varies(node, self._varying):
                    # Such a node reads at most the shape or the type of a varying arg.
                    known = {
                        name: np.empty(each.shape, dtype) if name in self._varying else whole(each)
                        for name, each in args.items()
                    }
                    values |= self._constant_results(node, evaluator, known, random)
                elif _cast_type(node) == str(dtype):
                    values[node.output[0]] = args[node.input[0]]
                elif can_defer(node, args):
                    values[node.output[0]] = Deferred(node, args, partial(_only_result, evaluator))
                else:
                    values |= evaluator.in_float64({n: whole(each) for n, each in args.items()})
                for name in args:
                    if self._last_users[name] is node and name not in self.outputs:
                        del values[name]
            return {name: values[name] for name in self.outputs}

    def _constant_results(
        self,
        node: onnx.NodeProto,
        evaluator: Evaluator,
        args: Mapping[str, Array],
        random: np.random.Generator | None,
    ) -> dict[str, Array]:
        if not self._constants.keys() & node.output:
            self._constants |= evaluator.in_own_types(args)
        results = {name: self._constants[name] for name in node.output if name}
        if random is not None and node.op_type not in _STEPWISE:
            for name, other in evaluator.in_own_types(args, random).items():
                if other.dtype.kind == "f" and other.shape == results[name].shape:
                    results[name] = other
        return results


def _array_within(content: bytes, tensor: onnx.TensorProto) -> Array:
    """Large weights are a view of the file's own bytes, which are in memory anyway."""
    array = onnx.numpy_helper.to_array(tensor)
    if array.size < MOST_ELEMENTS:
        return array
    if (start := content.find(array.reshape(-1).view(np.uint8).data)) < 0:
        return array
    return np.frombuffer(content, array.dtype, array.size, start).reshape(array.shape)


def _only_result(evaluator: Evaluator, args: Mapping[str, Array]) -> Array:
    [result] = evaluator.in_float64(args).values()
    return result


def _cast_type(node: onnx.NodeProto) -> str | None:
    if node.op_type != "Cast":
        return None
    return str(onnx.helper.tensor_dtype_to_np_dtype(onnx.helper.get_node_attr_value(node, "to")))


@contextmanager
def _as_evaluation_error() -> Iterator[None]:
    try:
        yield
    except (MemoryError, OSError):
        raise
    except Exception as error:  # The evaluator lets whatever numpy raises through.
        message = f"onnx cannot evaluate the model: {nodes.first_line(error)}"
        raise EvaluationError(message) from None

"""What the ONNX file itself computes. Nothing here knows how the file was imported."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import onnx

from orchestrator.errors import BuildError
from orchestrator.kernels.reference import Array
from orchestrator.program.onnx import nodes
from orchestrator.program.onnx.evaluation import Evaluator


class Original:
    """What depends on the inputs is computed in float64, and constants in their own types."""

    def __init__(self, content: bytes) -> None:
        with _explained():
            model = onnx.load_model_from_string(content)
            graph, opset = model.graph, nodes.opset_of(model) or 0
            if any(map(onnx.external_data_helper.uses_external_data, graph.initializer)):
                raise ValueError("its weights are in another file")
            live = nodes.live_nodes(graph.node, graph.output)
            self._nodes = [(node, Evaluator(node, opset)) for node in live]
            self._constants = {t.name: onnx.numpy_helper.to_array(t) for t in graph.initializer}
        self._varying = nodes.varying_names(graph, live)
        self.inputs = [each.name for each in nodes.free_inputs(graph)]
        self.outputs = list(dict.fromkeys(each.name for each in graph.output))

    def evaluate(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """The inputs have the same shapes each time."""
        values = self._constants | dict(inputs)
        dtype = next((array.dtype for array in inputs.values()), None)
        with _explained():
            for node, evaluator in self._nodes:
                args = {name: values[name] for name in node.input if name}
                if not nodes.varies(node, self._varying):
                    if not self._constants.keys() & node.output:
                        # Only the shape or the type of these is asked for.
                        args |= {
                            n: np.empty_like(args[n], dtype) for n in args.keys() & self._varying
                        }
                        self._constants |= (made := evaluator.in_own_types(args))
                        values |= made
                elif _cast_type(node) == str(dtype):
                    values[node.output[0]] = args[node.input[0]]
                else:
                    values |= evaluator.in_float64(args)
            return {name: values[name].astype(np.float64) for name in self.outputs}


def _cast_type(node: onnx.NodeProto) -> str | None:
    if node.op_type != "Cast":
        return None
    return str(onnx.helper.tensor_dtype_to_np_dtype(onnx.helper.get_node_attr_value(node, "to")))


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The evaluator lets whatever numpy raises through.
        raise BuildError(f"onnx cannot evaluate the model: {nodes.first_line(error)}") from None

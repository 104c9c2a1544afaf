"""Quantised TFLite files with seeded scales, and what TFLite Micro makes of them."""

import numpy as np
import pytest

from tests.program.importers.tflite.making import Writer, interpreter, schema

runtime = pytest.importorskip(
    "tflite_micro.python.tflite_micro.runtime", reason="TFLite Micro's wheel is for x86-64 Linux"
)


def scaled(scale, zero_point=0, axis=0, dtype="int8"):
    """A tensor's fields. A list of scales is along `axis`."""
    scales = np.atleast_1d(np.float32(scale))
    table = schema.QuantizationParametersT(scale=scales, zeroPoint=[zero_point] * len(scales))
    table.quantizedDimension = axis
    return {"quantization": table, "dtype": dtype}


class QuantizedWriter(Writer):
    def __init__(self, seed=0):
        super().__init__()
        self.draw = np.random.default_rng(seed)

    def spanning(self, reach=4.0):
        """The fields of a tensor whose real numbers go about so far from 0."""
        return scaled(reach / 128 * self.draw.uniform(0.6, 1.6), int(self.draw.integers(-60, 60)))

    def like(self, x):
        tensor = self.graph.tensors[x]
        dtype = "uint8" if tensor.type == schema.TensorType.UINT8 else "int8"
        return {"quantization": tensor.quantization, "dtype": dtype}

    def scale(self, x):
        return self.graph.tensors[x].quantization.scale

    def activations(self, *shape, reach=4.0):
        return self.input(*shape, **self.spanning(reach))

    def stored(self, values, fields):
        return self.constant(
            np.asarray(values, fields["dtype"]), quantization=fields["quantization"]
        )

    def bytes(self, *shape):
        return self.draw.integers(-128, 128, shape, np.int8)

    def weights(self, *shape, axis=None):
        """With a scale for each index along `axis`."""
        scales = self.draw.uniform(0.002, 0.008, 1 if axis is None else shape[axis])
        return self.stored(self.bytes(*shape), scaled(scales, axis=axis or 0))

    def bias(self, x, weights, count):
        fields = scaled(self.scale(x) * self.scale(weights), dtype="int32")
        return self.stored(self.draw.integers(-9000, 9000, count), fields)

    def result(self, kind, *inputs, fields=None, options=None):
        """By default it is quantised like the first input."""
        y = self.tensor(**fields or self.like(inputs[0]))
        self.operator(kind, inputs, [y], options)
        return y

    def shaped(self, *outputs):
        """TFLite Micro takes the shapes of results from the file, so LiteRT works them out."""
        kind = interpreter.OpResolverType.BUILTIN_REF
        model = interpreter.Interpreter(
            model_content=self.finish(*outputs), experimental_op_resolver_type=kind
        )
        model.allocate_tensors()
        for each in model.get_tensor_details():
            if each["index"] < len(self.graph.tensors):
                self.graph.tensors[each["index"]].shape = each["shape"].tolist()
        return self.finish(*outputs)


def run_micro(content, calls):
    """The outputs of successive calls. `calls` has the inputs of each."""
    count = len(schema.ModelT.InitFromPackedBuf(content, 0).subgraphs[0].outputs)
    model, results = runtime.Interpreter.from_bytes(content, arena_size=1 << 23), []
    for inputs in calls:
        for position, array in enumerate(inputs):
            model.set_input(array, position)
        model.invoke()
        results.append([model.get_output(position).copy() for position in range(count)])
    return results


def calls_for(graph, count=3):
    """The first call has every byte in turn. Floats lie on and beside the steps of 1/16."""
    random = np.random.default_rng(0)

    def values(tensor, call):
        if tensor.dtype.is_float:
            steps = random.integers(-400, 400, tensor.shape) / 32
            return (steps + random.normal(0, 0.1 * call, tensor.shape)).astype(np.float32)
        ordered = np.arange(tensor.count).reshape(tensor.shape)
        return (random.integers(0, 256, tensor.shape) if call else ordered).astype(
            tensor.dtype.numpy_name
        )

    return [[values(graph.inputs[n], call) for n in graph.arguments] for call in range(count)]

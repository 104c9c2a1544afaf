"""Turns a float model of `tflite_models.py` into int8, by the rules of TFLite's converter."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from orchestrator.reference.kernels import Array

_CODE = schema.BuiltinOperator
_FILTER_AXES = {_CODE.CONV_2D: 0, _CODE.DEPTHWISE_CONV_2D: 3, _CODE.FULLY_CONNECTED: None}
"""The axis of the weights that has a scale for each index; None for one scale."""
_KEEP_THEIR_SCALE = (_CODE.AVERAGE_POOL_2D, _CODE.RESHAPE)


def quantized(content: bytes) -> bytes:
    """The activations' ranges are those of one call on seeded numbers."""
    model, values = schema.ModelT.InitFromPackedBuf(content), _all_values(content)
    (graph,) = model.subgraphs
    tensors = graph.tensors
    for index in graph.inputs:
        _fit_range(tensors[index], values[index])
    for operator in graph.operators:
        code, x = model.operatorCodes[operator.opcodeIndex].builtinCode, tensors[operator.inputs[0]]
        (result,) = operator.outputs
        if code == _CODE.SOFTMAX:
            _annotate(tensors[result], 1 / 256, -128)
        elif code in _KEEP_THEIR_SCALE:
            _annotate(tensors[result], x.quantization.scale, x.quantization.zeroPoint)
        else:
            _fit_range(tensors[result], values[result])
        if code in _FILTER_AXES:
            (_, w, bias), axis = operator.inputs, _FILTER_AXES[code]
            others = tuple(each for each in range(values[w].ndim) if each != axis)
            scale = np.abs(values[w]).max(others, keepdims=True) / 127
            _annotate(tensors[w], scale, 0, axis or 0)
            of_sums = x.quantization.scale * scale.ravel()
            _annotate(tensors[bias], of_sums, 0, kind=schema.TensorType.INT32)
            for index, step, dtype in ((w, scale, np.int8), (bias, of_sums, np.int32)):
                rounded = np.rint(values[index] / step).astype(dtype)
                model.buffers[tensors[index].buffer].data = rounded.ravel().view(np.uint8)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _all_values(content: bytes) -> dict[int, Array]:
    interpreter = Interpreter(
        model_content=content,
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    interpreter.allocate_tensors()
    random = np.random.default_rng(0)
    for port in interpreter.get_input_details():
        interpreter.set_tensor(port["index"], random.standard_normal(port["shape"], np.float32))
    interpreter.invoke()
    count = schema.Model.GetRootAs(content).Subgraphs(0).TensorsLength()
    return {index: interpreter.get_tensor(index) for index in range(count)}


def _fit_range(tensor: schema.TensorT, values: Array) -> None:
    """The range takes in 0, which must be exact for padding."""
    low, high = values.min(initial=0), values.max(initial=0)
    scale = (high - low) / 255
    _annotate(tensor, scale, round(-128 - low / scale))


def _annotate(
    tensor: schema.TensorT,
    scale: Array | float,
    zero_point: Array | int,
    axis: int = 0,
    kind: int = schema.TensorType.INT8,
) -> None:
    scales = np.ravel(scale).astype(np.float32)
    zero_points = np.full(len(scales), zero_point, np.int64)
    tensor.type = kind
    tensor.quantization = schema.QuantizationParametersT(
        scale=scales, zeroPoint=zero_points, quantizedDimension=axis
    )

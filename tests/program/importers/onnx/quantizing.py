"""Float models, and what ONNX Runtime's quantiser makes of them."""

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.quantization import QuantType

from tests.program.importers.onnx.making import parse, save, weights


def layer(*shape):
    """Weights that keep the size of a signal, in filters of unequal sizes."""
    gains = np.linspace(0.5, 2, shape[0]).reshape(-1, *[1] * (len(shape) - 1))
    return (weights(*shape) * gains * 2 / np.sqrt(np.prod(shape[1:]))).astype(np.float32)


def mlp():
    text = """(float[2,24] x) => (float[2,6] y) {
        a = Gemm<transB=1>(x, w1, b1) r = Relu(a)
        m = MatMul(r, w2) s = Add(m, b2) t = Tanh(s) y = Gemm<transB=1>(t, w3, b3)}"""
    layers = {"w1": layer(32, 24), "w2": layer(16, 32).T, "w3": layer(6, 16)}
    return parse(text, **layers, b1=weights(32), b2=weights(16), b3=weights(6))


def cnn():
    text = """(float[1,3,11,12] x) => (float[1,5] y) {
        c1 = Conv<pads=[1,1,1,1]>(x, w1, b1) r1 = Relu(c1)
        d = Conv<group=8, auto_pad="SAME_UPPER">(r1, w2, b1) r2 = Clip(d, zero, six)
        p = Conv(r2, w3) s = Add(p, r1)
        m = MaxPool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1>(s)
        a = AveragePool<kernel_shape=[2,3], strides=[2,2], pads=[0,1,0,1]>(s)
        m2 = Slice(m, start, end, axis) both = Concat<axis=1>(m2, a)
        g = GlobalAveragePool(both) gate = Sigmoid(g) e = Mul(both, gate)
        f = Flatten(e) z = Gemm<transB=1>(f, w4, b4) y = Softmax(z)}"""
    layers = {"w1": layer(8, 3, 3, 3), "w2": layer(8, 1, 3, 3), "w3": layer(8, 8, 1, 1)}
    numbers = {"zero": np.float32(0), "six": np.float32(6), "start": [0], "end": [5], "axis": [2]}
    return parse(text, **layers, **numbers, w4=layer(5, 480) / 4, b1=weights(8), b4=weights(5))


def draws(model, count, seed):
    random = np.random.default_rng(seed)
    shapes = {
        p.name: [d.dim_value for d in p.type.tensor_type.shape.dim] for p in model.graph.input
    }
    return [
        {name: random.normal(0.3, 1, shape).astype(np.float32) for name, shape in shapes.items()}
        for _ in range(count)
    ]


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, model):
        self._left = iter(draws(model, 8, seed=1))

    def get_next(self):
        return next(self._left, None)


def quantized(model, folder, activations="QInt8", weights="QInt8", options=None, **keys):
    """`keys` are those of quantize_static."""
    quantization.quantize_static(
        save(model, folder, "float"),
        folder / "quantized.onnx",
        _Calibration(model),
        activation_type=QuantType[activations],
        weight_type=QuantType[weights],
        extra_options=options,
        **keys,
    )
    return onnx.load(folder / "quantized.onnx")


def session(model, is_fused=False):
    """Unfused, it computes in floats between the levels, and so saturates no sum on any CPU."""
    options, levels = onnxruntime.SessionOptions(), onnxruntime.GraphOptimizationLevel
    options.intra_op_num_threads = 1
    options.graph_optimization_level = levels.ORT_ENABLE_ALL if is_fused else levels.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options)

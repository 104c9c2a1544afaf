"""A large result that is computed in parts is the one that onnx computes whole."""

import numpy as np
import pytest

from orchestrator.program.importers.onnx.oracle import deferred
from orchestrator.program.reference import slabs
from tests.program.importers.onnx.making import original_of, parse, weights

CONSTANTS = {"w": weights(5, 5), "row": weights(5), "column": weights(6, 1), "top": np.float32(1)}
CHAIN = " ".join(f"t{i + 1} = Add(t{i}, t{i})" for i in range(400))
MODELS = {
    "broadcast": ("6,5", "a = Add(x, row) b = Mul(a, column) y = Clip(b, , top)"),
    "residual": ("6,5", "m = MatMul(x, w) h = Tanh(m) n = MatMul(h, w) y = Add(n, m)"),
    "batched": ("7,6,5", "t = Transpose<perm = [0, 2, 1]>(x) s = MatMul(x, t) y = Relu(s)"),
    "transposed": ("5,6", "y = Gemm<transA = 1, transB = 1, beta = 0.5>(x, w, column)"),
    "squared": ("5,5", "m = MatMul(x, x) y = Neg(m)"),
    "mixed": ("6,5", "e = Exp(x) s = Softmax<axis = 0>(e) y = Sub(s, e)"),
    "long": ("6,5", f"t0 = Abs(x) {CHAIN} y = Log(t400)"),
}


@pytest.mark.parametrize("name", MODELS)
def test_parts_are_those_of_the_whole(name, monkeypatch):
    shape, nodes = MODELS[name]
    model = parse(f"(float[{shape}] x) => (float y) {{{nodes}}}", **CONSTANTS)
    original, inputs = original_of(model), {"x": weights(*map(int, shape[::2]))}
    expected = original.evaluate(inputs)["y"]
    for module in (deferred, slabs):
        monkeypatch.setattr(module, "MOST_ELEMENTS", 12)
    result = original.evaluate(inputs)["y"]
    assert isinstance(result, deferred.Deferred)
    for index in ((slice(1, 3),), (slice(None), slice(2, 9)), (...,)):
        np.testing.assert_allclose(result[index], expected[index], rtol=1e-12)

"""Each step knows its node, for the messages of later passes."""

import numpy as np

from tests.program.importers.onnx.making import graph_of, parse, weights


def test_each_step_names_its_node(tmp_path):
    body = "h = Gemm<transB=1>(x, w, b) s = Softplus(h) t = Tanh(s) y = Mul(h, t)"
    text = f"(float[1,3] x) => (float[1,2] y, float[1,2] y) {{{body}}}"
    model = parse(text, w=weights(2, 3), b=np.ones(2, np.float32))
    model.graph.node[0].name = "/fc/Gemm"
    graph = graph_of(model, tmp_path)
    gemm, last = "node '/fc/Gemm' (Gemm)", "the node that gives 'y' (Mul)"
    assert [(step.op.name, graph.model.origins[step.name]) for step in graph.steps] == [
        *[("transpose", gemm), ("matmul", gemm), ("add", gemm)],
        *[("mish", last), ("reshape", last)],
    ]

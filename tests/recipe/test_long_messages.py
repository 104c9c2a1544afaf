"""What orch says is whole. Only a user's own overlong text is shortened."""

import onnx.helper

from tests.program.importers.onnx.making import parse, save


def test_every_unsupported_op_is_listed(problems, tmp_path):
    ops = [f"Unheard{number}" for number in range(40)]
    model = parse("(float[2] t0) => (float[2] t40) {t40 = Neg(t0)}")
    del model.graph.node[:]
    for number, op in enumerate(ops):
        name = f"/encoder/layers.{number}/attention/{op}"
        model.graph.node.append(onnx.helper.make_node(op, [f"t{number}"], [f"t{number + 1}"], name))
    save(model, tmp_path)
    [problem] = problems("programs: {p: {onnx: net.onnx}}")
    assert all(f"{op} × 1, at node '/encoder/" in str(problem) for op in ops)
    assert "..." not in str(problem)


def test_an_overlong_value_is_shortened(problems):
    for value in ("word " * 2000, "x" * 10_000):
        [problem] = problems(f"kernels: {{mm: {{op: gemv, m: 1, k: 1, dtype: {value}}}}}")
        assert len(str(problem)) < 1000

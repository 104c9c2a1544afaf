"""Matrix products."""

from orchestrator.program.importers.onnx.translations.view import NodeView, Translation


def _gemm(node: NodeView) -> None:
    def oriented(name: str, key: str) -> str:
        axes = list(range(len(node.shape(name))))
        swapped = axes[:-2] + axes[-2:][::-1]
        return node.step("transpose", name, axes=swapped) if node.attributes[key] else name

    def scaled(name: str, key: str) -> str:
        return name if node.attributes[key] == 1 else node.step("mul", name, node.attributes[key])

    node.require_floats()
    a, b = oriented(node.input(0), "transA"), oriented(node.input(1), "transB")
    product = scaled(node.step("matmul", a, b), "alpha")
    if node.input(2) and node.attributes["beta"] != 0:
        node.result("add", product, scaled(node.input(2), "beta"))
    else:
        node.forward(product)


def _matmul(node: NodeView) -> None:
    node.require_floats()
    node.result("matmul", *node.inputs)


def _einsum(node: NodeView) -> None:
    node.require_floats()
    node.result("einsum", *node.inputs, equation=node.attributes["equation"])


TRANSLATIONS: dict[str, Translation] = {"Gemm": _gemm, "MatMul": _matmul, "Einsum": _einsum}

"""The versions of the tools that determine a build's bytes."""

from collections.abc import Iterable
from importlib.metadata import version

from orchestrator import __version__
from orchestrator.codegen.builder.llvm import LLVM_VERSION
from orchestrator.program.model import Program


def tool_versions(programs: Iterable[Program]) -> dict[str, str]:
    # numpy folds a program's constants, and onnx reads its model.
    packages = ["llvmlite", "ziglang", "numpy"]
    if any(program.graph.onnx_model for program in programs):
        packages.append("onnx")
    return {"orch": __version__, "llvm": LLVM_VERSION} | {name: version(name) for name in packages}

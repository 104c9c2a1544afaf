"""The versions of what makes a build's bytes."""

from importlib.metadata import version

from orchestrator import __version__
from orchestrator.codegen.llvm import LLVM_VERSION


def tool_versions() -> dict[str, str]:
    # numpy folds a program's constants.
    packages = {name: version(name) for name in ("llvmlite", "ziglang", "numpy")}
    return {"orch": __version__, "llvm": LLVM_VERSION, **packages}

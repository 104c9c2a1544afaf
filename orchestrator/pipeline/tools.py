"""The versions of the tools that determine a build's bytes."""

from collections.abc import Iterable
from importlib.metadata import version

from orchestrator import __version__
from orchestrator.codegen.builder.llvm import LLVM_VERSION
from orchestrator.program.importers.formats import FORMATS
from orchestrator.program.model import Program


def tool_versions(programs: Iterable[Program]) -> dict[str, str]:
    # numpy folds a program's constants, and a format's own package reads its model.
    packages = ["llvmlite", "ziglang", "numpy"]
    models = (program.graph.model for program in programs)
    packages += sorted(filter(None, {FORMATS[model.format].package for model in models if model}))
    return {"orch": __version__, "llvm": LLVM_VERSION} | {name: version(name) for name in packages}

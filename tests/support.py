"""Real builds, and the real command, for the tests of every layer."""

import os
import subprocess
import sys

from orchestrator.kernels.spec import Kernel, Lookup, load_spec
from orchestrator.options import Options
from orchestrator.pipeline.make import make_build
from orchestrator.recipe.build import Build
from orchestrator.target import catalog

ORCH = [sys.executable, "-m", "orchestrator"]


def describe_build(target_name, specs, options=None, *, name="demo", sweeps=None):
    """`specs` maps kernel names to their keys; `sweeps` maps a sweep's name to kernel names."""
    chosen = Options.model_validate(options or {})
    kernels = {
        key: Kernel(key, f"{name}_{key}", load_spec({"op": "gemm", **spec}), chosen)
        for key, spec in specs.items()
    }
    lookups = tuple(
        Lookup(f"{name}_{sweep}_find", tuple(kernels[key] for key in members))
        for sweep, members in (sweeps or {}).items()
    )
    target = catalog.load(target_name)
    return Build(name, "1.0.0", target, "default", chosen, tuple(kernels.values()), lookups)


def build_library(tmp_path, target_name, specs, options=None, *, name="demo", sweeps=None):
    """The folder and the manifest of an unverified build below `tmp_path`."""
    build = describe_build(target_name, specs, options, name=name, sweeps=sweeps)
    folder = tmp_path / build.id
    return folder, make_build(build, folder)


def run_orch(*arguments, cwd=None, env=None):
    """Runs the command as a user would; `env` adds to the environment."""
    return subprocess.run(
        [*ORCH, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | (env or {}),
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )

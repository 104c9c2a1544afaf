"""Real builds, and the real command, for the tests of every layer."""

import json
import os
import signal
import subprocess
import sys
import time
from itertools import pairwise

import numpy as np

from orchestrator.kernels.spec import Kernel, Lookup, load_spec
from orchestrator.options import Options
from orchestrator.pipeline.make import make_build
from orchestrator.recipe.build import Build
from orchestrator.recipe.load import load_recipes
from orchestrator.recipe.request import Selection
from orchestrator.recipe.selection import select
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


def write_programs(folder, programs, *, name="demo", **keys):
    """The path of a recipe with these programs, whose constants are given as arrays."""
    folder.mkdir(parents=True, exist_ok=True)
    written = {}
    for key, program in programs.items():
        files = {}
        for constant, array in program.get("constants", {}).items():
            files[constant] = f"{name}-{key}-{len(files)}.npy"
            np.save(folder / files[constant], array)
        written[key] = program | ({"constants": files} if files else {})
    path = folder / f"{name}.yaml"
    path.write_text(json.dumps({"programs": written, **keys}, ensure_ascii=False), "utf-8")
    return path


def describe_programs(folder, target_name, programs, *, name="demo", **keys):
    recipes = load_recipes([write_programs(folder, programs, name=name, **keys)])
    (build,) = select(recipes, Selection(False, (target_name,), (), ()), lambda _: True)
    return build


def build_programs(tmp_path, target_name, programs, *, name="demo", **keys):
    """Like `build_library`."""
    build = describe_programs(tmp_path, target_name, programs, name=name, **keys)
    return tmp_path / build.id, make_build(build, tmp_path / build.id)


def dense_layers(widths, activation="relu", seed=0):
    """A program from `x` to `y`, with a matmul, a bias and the activation in each layer."""
    random, constants, steps, last = np.random.default_rng(seed), {}, {}, "x"
    for i, shape in enumerate(pairwise(widths)):
        constants[f"w{i}"] = random.standard_normal(shape, np.float32) / shape[0] ** 0.5
        constants[f"b{i}"] = random.standard_normal(shape[1], np.float32)
        steps[f"p{i}"] = {"op": "matmul", "args": [last, f"w{i}"]}
        steps[f"s{i}"] = {"op": "add", "args": [f"p{i}", f"b{i}"]}
        last = "y" if i == len(widths) - 2 else f"h{i}"
        steps[last] = {"op": activation, "args": [f"s{i}"]}
    inputs = {"x": {"dtype": "f32", "shape": [1, widths[0]]}}
    return {"inputs": inputs, "constants": constants, "steps": steps, "outputs": ["y"]}


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def heed_signals():
    """A background job, perhaps these tests, starts with Ctrl-C ignored; under nohup, SIGHUP."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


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

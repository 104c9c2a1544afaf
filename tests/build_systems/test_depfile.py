"""`orch build --depfile`, as real Make, Ninja and Meson read it."""

import json
import os
import shlex
import subprocess
import time

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from orchestrator.build_systems.depfile import ALWAYS
from orchestrator.recipe.load import load_recipes
from tests.docs.test_examples import blocks
from tests.support import ORCH, run_orch

WEIGHTS = "poids é #1 $HOME a:b 50% epoch=3 (2).npy"
LIBRARY = "build/demo/x86_64-sse2/default/libdemo.a"
MAIN = """
#include <stdio.h>
#include "demo.h"
int main(void) { float x[2] = {1, 2}, y[2]; demo_p(x, y, 0); printf("%g", y[1]); }
"""


def write_recipe(folder, weights="w.npy", **keys):
    program = {
        "inputs": {"x": {"shape": [2]}},
        "constants": {"w": weights},
        "steps": {"y": {"op": "mul", "args": ["x", "w"]}},
        "outputs": ["y"],
    }
    recipe = {"targets": ["x86_64-sse2"], "programs": {"p": program}, **keys}
    (folder / "demo.yaml").write_text(json.dumps(recipe, ensure_ascii=False), "utf-8")


def save_weights(path, factor):
    np.save(path, np.full(2, factor, np.float32))


class CountedOrch:
    """An `orch` on the PATH of `run`, which counts how often it is started."""

    def __init__(self, folder):
        folder.mkdir()
        self.path, self._log = folder / "orch", folder / "log"
        log = shlex.quote(str(self._log))
        self.path.write_text(f'#!/bin/sh\necho >>{log}\nexec {shlex.join(ORCH)} "$@"\n')
        self.path.chmod(0o755)

    def run(self, *command, cwd, fails=False):
        """Returns the number of starts, and keeps what the command printed in `output`."""
        self._log.write_text("")
        finished = subprocess.run(
            command,
            cwd=cwd,
            env=os.environ | {"PATH": f"{self.path.parent}:{os.environ['PATH']}"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        self.output = finished.stdout
        assert bool(finished.returncode) == fails, self.output
        time.sleep(0.02)  # The next file that is saved must get a later time.
        return len(self._log.read_text())


def test_a_recipe_knows_every_file_that_it_was_read_from(tmp_path):
    ports = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [2]) for name in "xy"]
    weights = [numpy_helper.from_array(np.ones(2, np.float32), "w")]
    node = helper.make_node("Mul", ["x", "w"], ["y"])
    model = helper.make_model(helper.make_graph([node], "g", ports[:1], ports[1:], weights))
    external = {"save_as_external_data": True, "location": "net.data", "size_threshold": 0}
    onnx.save(model, tmp_path / "net.onnx", **external)
    np.savez(tmp_path / "samples.npz", x=np.ones((3, 2), np.float32))
    (tmp_path / "board.yaml").write_text("base: family.yaml")
    (tmp_path / "family.yaml").write_text("base: x86_64-sse2")
    (tmp_path / "plans.json").write_text("")
    (tmp_path / "net.yaml").write_text(
        "targets: [board.yaml]\ntuning: plans.json\n"
        "programs: {p: {onnx: net.onnx, samples: samples.npz}}"
    )
    first = set(tmp_path.iterdir())
    save_weights(tmp_path / "w.npy", 1)
    write_recipe(tmp_path)
    net, demo = load_recipes([tmp_path / "net.yaml", tmp_path / "demo.yaml"])
    assert set(net.files) == first
    assert set(demo.files) == set(tmp_path.iterdir()) - first


def test_the_depfile_has_a_rule_for_the_library(tmp_path):
    save_weights(tmp_path / "my w.npy", 1)
    write_recipe(tmp_path, "my w.npy")
    flags = ["--target=x86_64-sse2", "--no-verify", "--depfile=deps/demo.d"]
    finished = run_orch("build", ".", *flags, cwd=tmp_path)
    assert finished.returncode == 0, finished.stderr
    text = (tmp_path / "deps/demo.d").read_text()
    target, *files = text.partition("\n\n")[0].split(" \\\n  ")
    assert target == f"{LIBRARY}:"
    assert [each for each in files if not each.startswith("/")] == ["demo.yaml", "my\\ w.npy"]
    for own in ("/codegen/compile.py", "/header.h.j2", "/targets/x86_64-sse2.yaml"):
        assert any(each.endswith(own) for each in files)


@pytest.mark.parametrize("name", ["demo.yaml", "w.npy", "."])
def test_a_file_that_is_no_depfile_is_not_overwritten(tmp_path, name):
    save_weights(tmp_path / "w.npy", 1)
    write_recipe(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    finished = run_orch("build", "demo.yaml", "--depfile", name, cwd=tmp_path)
    assert finished.returncode == 2
    assert "is not a depfile" in finished.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.slow
@pytest.mark.needs("make", "cc")
def test_make_settles_although_it_links_beside_the_recipe(tmp_path, needs_cpu):
    needs_cpu("x86_64-sse2")
    orch = CountedOrch(tmp_path / "bin")
    rules = blocks("docs/cmake.md", "make")[0].replace("avx2", "sse2")
    (tmp_path / "Makefile").write_text(rules.replace("build demo.yaml", "build ."))
    (tmp_path / "main.c").write_text(MAIN)
    (tmp_path / "build").mkdir()
    (tmp_path / "build/demo.d").touch()
    save_weights(tmp_path / "w.npy", 1)
    write_recipe(tmp_path, tuning="plans.json")
    assert orch.run("make", cwd=tmp_path) == 1
    assert "create it as an empty file" in orch.output
    assert orch.run("make", cwd=tmp_path) == 0


@pytest.mark.slow
@pytest.mark.parametrize("tool", ["make", "ninja", "meson"])
def test_the_documented_rules_run_orch_just_when_they_must(tmp_path, tool, needs, needs_cpu):
    needs(tool, "cc")
    needs_cpu("x86_64-sse2")
    orch, project = CountedOrch(tmp_path / "bin"), tmp_path / "mon café [1]"
    project.mkdir()
    file = {"make": "Makefile", "ninja": "build.ninja", "meson": "meson.build"}[tool]
    (project / file).write_text(blocks("docs/cmake.md", tool)[0].replace("avx2", "sse2"))
    (project / "main.c").write_text(MAIN)
    save_weights(project / WEIGHTS, 3)
    write_recipe(project, WEIGHTS)
    command, app = [tool], project / "app"
    if tool == "meson":
        orch.run("meson", "setup", "out", cwd=project)
        command, app = ["ninja", "-C", "out"], project / "out/app"

    def check(printed):
        assert orch.run(*command, cwd=project) == 1
        assert subprocess.check_output([app], text=True) == printed
        linked = app.stat().st_mtime_ns
        assert orch.run(*command, cwd=project) == 0
        assert app.stat().st_mtime_ns == linked

    check("6")
    save_weights(project / WEIGHTS, 4)
    check("8")
    (project / "demo.yaml").touch()
    check("8")

    (project / WEIGHTS).rename(project / "w.npy")
    assert orch.run(*command, cwd=project, fails=True) == 1
    assert "expected a readable file" in orch.output
    write_recipe(project, budgets={"code_size_bytes": 1})
    for _ in range(2):
        assert orch.run(*command, cwd=project, fails=True) == 1
    (project / "plans").mkdir()
    write_recipe(project, tuning="plans/demo.json")
    check("8")
    (project / "new.json").write_text('{"format": 1, "plans": []}')
    (project / "new.json").rename(project / "plans/demo.json")
    check("8")

    save_weights(project / "w1.npy", 1)
    for name in ("w[1].npy", "a;b*?'.npy"):
        save_weights(project / name, 5)
        write_recipe(project, name)
        orch.run(*command, cwd=project)
        orch.run(*command, cwd=project)  # Ninja before 1.12 may need a second run.
        save_weights(project / name, 6)
        check("12")


def test_without_a_plain_name_for_its_link_a_file_runs_orch_every_time(tmp_path):
    save_weights(tmp_path / "w[1].npy", 1)
    write_recipe(tmp_path, "w[1].npy")
    flags = ["--target=x86_64-sse2", "--no-verify", "--depfile=d[1]/demo.d"]
    assert "a depfile cannot name w[1].npy" in run_orch("build", ".", *flags, cwd=tmp_path).stderr
    assert str(ALWAYS) in (tmp_path / "d[1]/demo.d").read_text().partition("\n\n")[0]

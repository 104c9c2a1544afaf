"""`build` and `verify` as users run them: outputs and exit statuses."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator import __version__
from tests.support import ORCH, run_orch

RECIPE = """
targets: [aarch64-neon, armv7-neon]
kernels:
  mm: {op: gemm, m: 5, n: 9, k: 3}
  sq: {op: gemm, dtype: f64, sweep: {m: [2, 3]}, n: 4, k: 4}
"""
BUILD = "build/demo/aarch64-neon/default"
ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def statuses(finished):
    return [build["verification"]["status"] for build in json.loads(finished.stdout)["builds"]]


def stored_verdict(folder):
    return json.loads((folder / "manifest.json").read_text())["verification"]


def contents(root):
    return {p.relative_to(root): p.read_bytes() for p in root.rglob("*") if p.is_file()}


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    (root / "recipes").mkdir()
    (root / "recipes/demo.yaml").write_text(RECIPE)
    return root, run_orch("build", "--all-targets", "--require-verified", "--json", cwd=root)


@pytest.fixture
def project(first_run, tmp_path):
    return shutil.copytree(first_run[0], tmp_path / "my café")


def test_json_is_the_stored_manifests(first_run):
    root, finished = first_run
    assert finished.returncode == 0, finished.stderr
    assert statuses(finished) == ["passed", "passed"]
    stored = json.loads((root / BUILD / "manifest.json").read_text())
    assert json.loads(finished.stdout)["builds"][0] == stored


@pytest.mark.slow
def test_builds_are_the_same_bytes_anywhere(project):
    environment = ASCII | {"PYTHONHASHSEED": "7"}
    finished = run_orch("build", "--all-targets", "-j1", "--out", "é", cwd=project, env=environment)
    assert finished.returncode == 0, finished.stderr
    assert "passed" in finished.stdout
    assert contents(project / "é") == contents(project / "build")


@pytest.mark.slow
def test_a_build_that_was_not_run_fails_only_if_asked_and_verifies_later(project):
    arguments = ["build", "--target", "aarch64*", "--no-verify", "--json"]
    finished = run_orch(*arguments, "--require-verified", cwd=project)
    assert (finished.returncode, statuses(finished)) == (1, ["not_run"])
    shutil.rmtree(project / "recipes")
    assert run_orch("verify", ".", cwd=project / BUILD).returncode == 0
    assert stored_verdict(project / BUILD)["status"] == "passed"


def without_docker(project, *arguments):
    dead = {"DOCKER_HOST": f"unix://{project.parent}/dead.sock"}
    return run_orch("verify", "--runner", "docker", "--json", *arguments, cwd=project, env=dead)


@pytest.mark.slow
def test_not_run_keeps_a_verdict_only_for_unchanged_files(project):
    finished = without_docker(project, BUILD)
    assert (finished.returncode, statuses(finished)) == (0, ["not_run"])
    assert stored_verdict(project / BUILD)["status"] == "passed"

    (project / BUILD / "demo.o").write_bytes(b"other")
    assert without_docker(project, BUILD).returncode == 1
    assert '"passed"' not in (project / BUILD / "manifest.json").read_text()


def test_a_missing_library_fails_that_build_alone(project):
    (project / BUILD / "libdemo.a").unlink()
    finished = run_orch("verify", "--json", cwd=project)
    assert (finished.returncode, statuses(finished)) == (1, ["failed", "passed"])
    assert "libdemo.a" in stored_verdict(project / BUILD)["reason"]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["build", "--jobs", "0"], "--jobs"),
        (["build", "--runner", "simics"], ": 'simics' is not one of auto"),
        (["build", "café.yaml"], "caf"),
        (["build", "--target", "sparc*"], "sparc"),
        (["build", "--all-targets", "--out", "recipes/demo.yaml"], "is a file"),
        (["verify", "nowhere"], "nowhere"),
        (["verify", "recipes"], "no builds"),
        (["verify", "broken"], "not a valid manifest"),
    ],
)
def test_wrong_usage_is_status_2_and_changes_nothing(project, arguments, named):
    (project / "broken").mkdir()
    (project / "broken/manifest.json").write_text("{")
    before = contents(project)
    finished = run_orch(*arguments, cwd=project, env=ASCII)
    assert (finished.returncode, finished.stdout) == (2, "")
    assert named in finished.stderr
    assert "Traceback" not in finished.stderr
    assert contents(project) == before


@pytest.mark.parametrize("command", ["--version", "schema", "targets"])
def test_a_closed_pipe_ends_quietly(command):
    reader, writer = os.pipe()
    os.close(reader)
    finished = subprocess.run([*ORCH, command], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (finished.returncode, finished.stderr) == (1, b"")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_is_one_line():
    with Path("/dev/full").open("wb") as full:
        finished = subprocess.run([*ORCH, "--version"], stdout=full, stderr=subprocess.PIPE)
    assert finished.returncode == 1
    assert finished.stderr.endswith(b"No space left on device\n")
    assert finished.stderr.count(b"\n") == 1


@pytest.mark.parametrize(("flag", "shown"), [("--help", "verify"), ("--version", __version__)])
def test_starting_imports_nothing_heavy(flag, shown):
    finished = run_orch(flag, env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
    assert shown in finished.stdout
    assert "typer" in imported
    assert not imported & {"pydantic", "numpy", "rich", "lief", "llvmlite", "docker", "yaml"}


@pytest.mark.slow
def test_a_broken_manifest_does_not_stop_the_other_builds(project):
    (project / BUILD / "manifest.json").write_text("{")
    finished = run_orch("verify", "--json", cwd=project)
    assert (finished.returncode, statuses(finished)) == (2, ["passed"])
    assert f"{BUILD}/manifest.json is not a valid manifest" in finished.stderr


def test_a_build_that_the_recipe_dropped_is_pointed_out(project):
    (project / "recipes/demo.yaml").write_text(RECIPE.replace(", armv7-neon", ""))
    finished = run_orch("build", "--all-targets", "--no-verify", cwd=project)
    assert finished.stderr.count("no longer has") == 1
    assert "no longer has demo/armv7-neon/default" in finished.stderr

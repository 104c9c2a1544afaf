"""A good build keeps its files and its verdict through trouble on the host."""

import json
import os
import shutil
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from orchestrator import manifest
from orchestrator.errors import explain
from orchestrator.pipeline import workers
from orchestrator.pipeline.folder import staging_for
from orchestrator.pipeline.workers import Cause, run_isolated
from tests.support import ORCH, run_orch

BUILD = "build/demo/aarch64-neon/default"
RECIPE = "targets: [aarch64-neon]\nkernels: {mm: {op: gemm, m: 3, n: 5, k: 4}}\n"
COMMANDS = {"verify": ["verify"], "build": ["build", "demo.yaml", "--all-targets", "--no-cache"]}

pytestmark = pytest.mark.needs("sh", "setpriv", "qemu-aarch64")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    root = tmp_path_factory.mktemp("built")
    (root / "demo.yaml").write_text(RECIPE)
    assert run_orch(*COMMANDS["build"], "--require-verified", cwd=root).returncode == 0
    return root


@pytest.fixture
def root(built, tmp_path):
    return Path(shutil.copytree(built, tmp_path / "project"))


def contents(root):
    return {path.name: path.read_bytes() for path in (root / BUILD).iterdir()}


def run(root, *arguments, env=None):
    """The finished command, and the verdict that it showed. File modes hold even for root."""
    limits = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
    finished = subprocess.run(
        [*limits, *ORCH, *arguments, "--json"],
        cwd=root,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
    )
    assert "Traceback" not in finished.stderr
    return finished, json.loads(finished.stdout)["builds"][0]["verification"]


def make_read_only(root):
    for path in root.rglob("*"):
        path.chmod(0o555)


def test_a_read_only_folder_is_verified(root):
    make_read_only(root)
    finished, verdict = run(root, "verify", "--runner", "embedded", "--require-verified")
    assert (finished.returncode, verdict["runner"]) == (0, "embedded")


@pytest.mark.slow
def test_a_failure_that_cannot_be_stored_says_so(root):
    (root / BUILD / "demo.h").write_text("")
    make_read_only(root)
    finished, verdict = run(root, "verify")
    assert (finished.returncode, verdict["status"]) == (1, "failed")
    assert "the manifest still says passed" in finished.stderr


@pytest.mark.slow
def test_a_verdict_is_stored_though_only_the_builds_own_folder_is_writable(root):
    make_read_only(root)
    (root / BUILD).chmod(0o755)
    run(root, "verify", "--runner", "embedded")
    assert manifest.read(root / BUILD).verification.runner == "embedded"


@pytest.mark.slow
def test_building_into_a_read_only_folder_is_an_error_and_no_verdict(root):
    make_read_only(root)
    finished, verdict = run(root, *COMMANDS["build"])
    assert (finished.returncode, verdict["status"]) == (1, "not_run")
    assert "Permission denied" in verdict["reason"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["libdemo.a", "demo.h"])
def test_an_unreadable_file_is_not_a_changed_one(root, built, name):
    (root / BUILD / name).chmod(0)
    _, verdict = run(root, "verify")
    assert verdict["status"] == "not_run"
    assert f"{name}: Permission denied" in verdict["reason"]
    (root / BUILD / name).chmod(0o644)
    assert contents(root) == contents(built)


def with_qemu(root, script):
    path = root / "qemu-aarch64"
    path.write_text(f'#!/bin/sh\n[ -f "$3" ] || exit 1\n{script}\n')
    path.chmod(0o755)
    return {"PATH": f"{root}:{os.environ['PATH']}"}


@pytest.mark.parametrize("command", ["verify", pytest.param("build", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("victim", "status"),
    [("$PPID", 1), pytest.param("$$", 0, marks=pytest.mark.slow)],
    ids=["worker", "driver"],
)
def test_a_killed_process_leaves_the_build_as_it_was(root, built, command, victim, status):
    script = f'{shutil.which("qemu-aarch64")} "$@" | head -c 300; kill -KILL {victim}'
    arguments = (*COMMANDS[command], "--runner", "qemu")
    finished, verdict = run(root, *arguments, env=with_qemu(root, script))
    assert (finished.returncode, verdict["status"]) == (status, "not_run")
    assert "killed" in verdict["reason"].lower()
    assert contents(root) == contents(built)


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("error", ["ImportError", "AttributeError"])
def test_a_broken_package_leaves_the_build_as_it_was(root, built, command, error):
    (root / "broken").mkdir()
    (root / "broken/unicorn.py").write_text(f"raise {error}('DLL load failed')")
    paths = os.pathsep.join([str(root / "broken"), *sys.path])
    arguments = (*COMMANDS[command], "--runner", "embedded")
    _, verdict = run(root, *arguments, env={"PYTHONPATH": paths})
    assert verdict["status"] == "not_run"
    assert contents(root) == contents(built)


@pytest.mark.slow
def test_a_changed_file_fails_though_the_worker_is_killed(root):
    (root / BUILD / "demo.h").write_text("")
    run(root, "verify", "--runner", "qemu", env=with_qemu(root, "kill -KILL $PPID"))
    assert manifest.read(root / BUILD).verification.reason == "demo.h differs from the manifest"


def test_a_workers_end_is_put_down_to_its_cause():
    tasks = {
        partial(bytes, 1 << 60): Cause.HOST,
        partial(Path("/dev/full").write_text, "x"): Cause.HOST,
        partial(signal.raise_signal, signal.SIGTERM): Cause.HOST,
        partial(int, "x"): Cause.ERROR,
    }
    results = dict(run_isolated(list(tasks), 1))
    assert [results[index].cause for index in range(len(tasks))] == list(tasks.values())


def test_a_full_disk_is_named(tmp_path):
    with pytest.raises(OSError) as caught, staging_for(tmp_path / "default") as staging:
        (staging / "demo.h").symlink_to("/dev/full")
        (staging / "demo.h").write_text("x")
    assert explain(caught.value) == f"{tmp_path / 'default'}: No space left on device"


@pytest.mark.slow
def test_a_long_temporary_folder(root):
    folder = root / ("t" * 120)
    folder.mkdir()
    finished, verdict = run(root, *COMMANDS["build"], env={"TMPDIR": str(folder)})
    assert (finished.returncode, verdict["status"]) == (0, "passed")
    assert not list(folder.iterdir())


def test_windows_gets_no_more_workers_than_it_can_wait_for(monkeypatch):
    assert workers._worker_limit(200) == 200
    monkeypatch.setattr(os, "cpu_count", lambda: 128)
    monkeypatch.setattr(sys, "platform", "win32")
    assert [workers._worker_limit(jobs) for jobs in (2, 64, None)] == [2, 61, 61]

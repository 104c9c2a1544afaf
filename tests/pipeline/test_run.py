import dataclasses
import faulthandler
import multiprocessing
import os
import time
from functools import partial

import pytest

from orchestrator import manifest
from orchestrator.pipeline import workers
from orchestrator.pipeline.request import BuildRequest
from orchestrator.pipeline.run import run_builds
from orchestrator.pipeline.workers import Cause, Failure, run_isolated
from tests.support import describe_build

SPECS = {"mm": {"m": 4, "n": 4, "k": 4}}


def requests(builds):
    return [BuildRequest.of(build) for build in builds]


@pytest.mark.slow
def test_a_fatal_error_in_llvm_fails_that_build_alone(tmp_path):
    good = describe_build("x86_64-sse2", SPECS)
    doomed = describe_build("x86_64-sse2", SPECS, name="doomed")
    list(run_builds(requests([doomed]), tmp_path, None, 1))
    unknown = dataclasses.replace(doomed.target, cpu="nonesuch", enabled_features=frozenset())
    doomed = dataclasses.replace(doomed, target=unknown)

    results = dict(run_builds(requests([doomed, good]), tmp_path, None, 1))

    assert results[0].verification.status == "failed"
    assert "LLVM ERROR: 64-bit code" in results[0].verification.reason
    assert manifest.read(tmp_path / doomed.id) == results[0]
    assert [path.name for path in (tmp_path / doomed.id).iterdir()] == ["manifest.json"]
    assert manifest.read(tmp_path / good.id).code_size_bytes > 0


def test_a_build_that_cannot_be_written_fails_alone(tmp_path):
    (tmp_path / "blocked").write_text("mine")
    builds = [describe_build("x86_64-sse2", SPECS, name=name) for name in ("blocked", "demo")]
    results = dict(run_builds(requests(builds), tmp_path, None, 2))
    assert "Not a directory" in results[0].verification.reason
    assert results[1].error is None
    assert (tmp_path / "blocked").read_text() == "mine"


def test_an_unexpected_exception_is_one_line():
    [(_, result)] = run_isolated([partial(int, "x")], 1)
    assert isinstance(result, Failure)
    assert result.reason.endswith("ValueError: invalid literal for int() with base 10: 'x'")


def test_tasks_run_side_by_side_and_closing_stops_them():
    results = run_isolated([partial(time.sleep, 3600), partial(int, "7")], 2)
    assert next(results) == (1, 7)
    results.close()
    assert multiprocessing.active_children() == []


def abort():
    faulthandler.disable()  # A forked worker has pytest's, which would print a dump.
    os.abort()


def test_a_worker_that_aborts_leaves_the_others(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # for a core dump
    results = dict(run_isolated([abort, partial(int, "7")], 1))
    assert results == {0: Failure("the worker process died (Aborted)", Cause.CRASH), 1: 7}


def test_a_long_task_is_reported_while_it_runs(monkeypatch):
    monkeypatch.setattr(workers, "_QUIET_SECONDS", 0.05)
    messages = []
    list(
        run_isolated([partial(time.sleep, 0.3)], 1, on_message=lambda *each: messages.append(each))
    )
    assert messages[0][0] == 0
    assert "s so far" in messages[0][1]

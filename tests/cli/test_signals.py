"""Runs that are stopped, and runs that meet each other."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from orchestrator import manifest
from tests.marks import slow_except
from tests.support import ORCH, heed_signals, run_orch

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds processes in /proc")

BUILD = "build/demo/aarch64-neon/default"
QUICK = "m: 4, n: 4, k: 4"
SLOW = "m: 1500, n: 1500, k: 1500"


def start(root, recipe, shape, keys="", *flags):
    (root / recipe).write_text(f"name: demo\nkernels:\n  mm: {{op: gemm, {shape}}}\n{keys}")
    return subprocess.Popen(
        [*ORCH, "build", recipe, "--target", "aarch64-neon", *flags],
        cwd=root,
        env=os.environ | {"TMPDIR": str(root)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=heed_signals,
    )


def processes_of(root):
    """Whatever a run starts works in its folder, or in a temporary one below that."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cwd").readlink().is_relative_to(root):
                found.append(process.name)
    return found


def at_start_up(folder, code):
    """The variables with which each of a run's Python processes first executes this code."""
    (folder / "sitecustomize.py").write_text(code)
    return {"PYTHONPATH": os.pathsep.join([str(folder), str(Path(__file__).parents[2])])}


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("number", "status"),
    [
        (signal.SIGINT, 130),
        pytest.param(signal.SIGTERM, 143, marks=pytest.mark.slow),
        pytest.param(signal.SIGHUP, 129, marks=pytest.mark.slow),
        pytest.param(signal.SIGKILL, -9, marks=pytest.mark.slow),
    ],
)
def test_a_stopped_run_leaves_no_process_and_no_build(tmp_path, number, status):
    run = start(tmp_path, "slow.yaml", SLOW)
    wait_until(lambda: any(tmp_path.glob("build/*/*/.*staging/manifest.json")))
    assert len(processes_of(tmp_path)) > 1
    os.killpg(run.pid, number)
    _, messages = run.communicate()
    assert run.returncode == status
    assert b"Traceback" not in messages
    wait_until(lambda: not processes_of(tmp_path))
    assert not (tmp_path / BUILD).exists()
    if number == signal.SIGKILL:
        start(tmp_path, "quick.yaml", QUICK).communicate()
    assert not any(tmp_path.glob("orch-*"))


def test_two_runs_in_one_folder_leave_one_whole_build(tmp_path):
    runs = [start(tmp_path, "a.yaml", QUICK), start(tmp_path, "b.yaml", f"{QUICK}, beta: 1")]
    for run in runs:
        _, messages = run.communicate()
        assert run.returncode == 0, messages
    stored = manifest.read(tmp_path / BUILD)
    assert stored.verification.status == "passed"
    assert manifest.changed_files(tmp_path / BUILD, stored) == []


@pytest.mark.parametrize(("command", "status"), [("schema >&-", 0), ("report 2>&-", 2)])
def test_a_closed_stream_discards_what_is_written_to_it(tmp_path, command, status):
    shell = ["sh", "-c", f'"$@" {command}', "sh", *ORCH]
    finished = subprocess.run(shell, cwd=tmp_path, capture_output=True)
    assert (finished.returncode, finished.stdout, finished.stderr) == (status, b"", b"")


@pytest.mark.slow
def test_a_worker_that_dies_as_it_starts_is_reported(tmp_path):
    hook = "import os\nos.register_at_fork(after_in_child=lambda: os.kill(os.getpid(), 9))\n"
    (tmp_path / "demo.yaml").write_text(f"kernels: {{mm: {{op: gemm, {QUICK}}}}}")
    arguments = ("build", "demo.yaml", "--no-cache")
    finished = run_orch(*arguments, cwd=tmp_path, env=at_start_up(tmp_path, hook))
    assert finished.returncode == 1
    assert "the worker process died" in finished.stderr


@pytest.mark.slow
def test_every_worker_ends_with_a_killed_run(tmp_path):
    sets = "option_sets: {a: {}, b: {fast_math: true}, c: {bit_exact: true}}"
    run = start(tmp_path, "slow.yaml", SLOW, sets, "--jobs=3")
    wait_until(lambda: len([*tmp_path.glob("build/*/*/.*staging/manifest.json")]) == 3)
    run.kill()
    run.communicate()
    wait_until(lambda: not processes_of(tmp_path))
    assert not any(tmp_path.glob("build/*/*/[abc]"))


INTERRUPTER = """
import signal, sys, weakref

def interrupt(*_):
    signal.raise_signal(signal.SIGINT)

def as_another_error():
    try:
        interrupt()
    except KeyboardInterrupt:
        raise ImportError("the extension failed to load") from None

def in_a_callback():
    watched = set()
    reference = weakref.ref(watched, interrupt)
    del watched

class Finder:
    def find_spec(self, name, *_):
        if name == {module!r}:
            sys.meta_path.remove(self)
            {how}()

sys.meta_path.insert(0, Finder())
"""


@pytest.mark.parametrize(
    ("module", "how"),
    [
        ("orchestrator.errors", "interrupt"),
        ("typer", "interrupt"),
        ("pydantic", "as_another_error"),
        ("typer", "in_a_callback"),
    ],
)
def test_ctrl_c_during_an_import_ends_the_run_quietly(tmp_path, module, how):
    hooked = at_start_up(tmp_path, INTERRUPTER.format(module=module, how=how))
    finished = subprocess.run(
        [*ORCH, "schema"],
        env=os.environ | hooked,
        capture_output=True,
        preexec_fn=heed_signals,
    )
    assert (finished.returncode, finished.stdout, finished.stderr) == (130, b"", b"")


AS_WORKERS_START = """
import os, signal, sys

def interrupt():
    os.killpg(0, signal.SIGINT)

def spawn_workers():
    from orchestrator.pipeline import workers
    workers.START_METHOD = "spawn"

{hook}
"""
MOMENTS = {
    "before a fork": "os.register_at_fork(before=interrupt)",
    "after a fork": "os.register_at_fork(after_in_child=interrupt)",
    "in a spawned worker": (
        'if "--multiprocessing-fork" in sys.orig_argv: interrupt()\n'
        'elif "build" in sys.orig_argv: spawn_workers()'
    ),
}


@pytest.mark.parametrize("moment", slow_except(MOMENTS, "after a fork"))
@pytest.mark.parametrize(
    ("inherited", "status"),
    [
        pytest.param(signal.SIG_DFL, 130, id="foreground"),
        pytest.param(signal.SIG_IGN, 0, id="background"),
    ],
)
def test_ctrl_c_while_workers_start_acts_as_at_any_time(tmp_path, moment, inherited, status):
    hooked = at_start_up(tmp_path, AS_WORKERS_START.format(hook=MOMENTS[moment]))
    (tmp_path / "demo.yaml").write_text(f"kernels: {{mm: {{op: gemm, {QUICK}}}}}")
    finished = subprocess.run(
        [*ORCH, "build", "demo.yaml", "--target", "aarch64-neon"],
        cwd=tmp_path,
        env=os.environ | hooked,
        capture_output=True,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, inherited),
    )
    assert (finished.returncode, "Traceback" in finished.stderr) == (status, False)
    assert (tmp_path / BUILD).exists() == (status == 0)
    wait_until(lambda: not processes_of(tmp_path))


def test_a_full_standard_output_is_named():
    shell = ["sh", "-c", '"$@" schema >/dev/full', "sh", *ORCH]
    finished = subprocess.run(shell, capture_output=True, text=True)
    assert finished.returncode == 1
    assert finished.stderr == "error: standard output: No space left on device\n"

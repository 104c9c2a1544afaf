"""`orch tune` as a user runs it. Which plan wins is up to the machine, and is not tested."""

import json
import signal
import subprocess

import pytest

from orchestrator.recipe.tuning import TuningEntry
from tests.support import ORCH, dense_layers, heed_signals, run_orch
from tests.tuning.project import MM, TARGET, builds_of, runner_up, write_entries, write_recipe

TINY = {"op": "gemm", "m": 1, "n": 2, "k": 1}


@pytest.fixture(autouse=True)
def _on_x86(needs_cpu):
    needs_cpu(TARGET)


@pytest.mark.slow
def test_it_tunes_what_runs_here_and_leaves_the_rest(tmp_path):
    keys = {
        "kernels": {"mm": MM, "tiny": TINY},
        "targets": [TARGET, "aarch64-neon"],
        "option_sets": {"speed": {}, "size": {"optimize_for_size": True}},
    }
    path = write_recipe(tmp_path, programs={"net": dense_layers([2, 2])}, **keys)
    by_hand = runner_up(builds_of(path)[0])[0] | {"target": TARGET, "option_set": "speed"}
    write_entries(path, [by_hand])
    done = run_orch("tune", path, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "cannot run them natively: aarch64-neon" in done.stderr
    assert f"demo/{TARGET}/size is not tuned" in done.stderr
    assert "[3/3]" in done.stderr
    rows = {line.split()[0]: line for line in done.stdout.splitlines() if line}
    assert rows["mm"].endswith("pinned by hand")
    assert all(rows[name].endswith(("kept", " tuned")) for name in ("tiny", "net.gemm0"))
    assert by_hand in json.loads(path.with_suffix(".tuning.json").read_text())["plans"]
    built = run_orch("build", path, "--require-verified", cwd=tmp_path)
    assert (built.returncode, "warning" in built.stderr) == (0, False)


@pytest.mark.slow
def test_what_the_budget_does_not_allow_is_named(tmp_path):
    huge = {"op": "gemm", "m": 4096, "n": 4096, "k": 4096}
    path = write_recipe(tmp_path, kernels={"one": huge, "two": huge})
    done = run_orch("tune", path, "--budget=3", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    rows = {line.split()[0]: line for line in done.stdout.splitlines() if line}
    assert rows["one"].endswith(("out of time", "not reached"))
    assert rows["two"].endswith("not reached")
    assert "they need 6 seconds" in done.stderr
    assert json.loads(path.with_suffix(".tuning.json").read_text()) == {"format": 1, "plans": []}


def test_its_own_entries_for_what_is_gone_are_removed(tmp_path):
    def own(function, **more):
        entry = TuningEntry(function=function, plan=("first 1",))
        measured = {"cpu": "any", "default_ns": 2, "tuned_ns": 1, "checksum": entry.checksum}
        return {"function": function, "plan": ["first 1"], **more, "measured": measured}

    staying = [{"function": "by_hand", "plan": ["mine"]}, own("noted", note="keep")]
    path = write_recipe(tmp_path, [*staying, own("renamed")])
    done = run_orch("tune", path, "--budget=1", cwd=tmp_path)
    assert "removed the plan for renamed" in done.stderr
    assert json.loads(path.with_suffix(".tuning.json").read_text())["plans"] == staying


def test_a_file_that_cannot_be_written_is_named(tmp_path):
    done = run_orch("tune", write_recipe(tmp_path, tuning="no/t.json"), cwd=tmp_path)
    assert done.returncode == 1
    assert "no/t.json: No such file or directory" in done.stderr


def test_ctrl_c_loses_nothing(tmp_path):
    entries = [{"function": "tiny", "plan": ["mine"]}]
    path = write_recipe(tmp_path, entries, kernels={"tiny": TINY, "mm": MM | {"k": 999}})
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*ORCH, "tune", path], preexec_fn=heed_signals, **pipes) as process:
        next(line for line in process.stderr if "the plan for tiny" in line)
        next(line for line in process.stderr if line.startswith("[1/2]"))
        process.send_signal(signal.SIGINT)
        printed, messages = process.communicate()
    assert (process.returncode, "Traceback" in messages) == (130, False)
    assert "1 not reached" in printed
    assert json.loads(path.with_suffix(".tuning.json").read_text())["plans"] == entries


def test_a_recipe_without_the_key_is_told_the_line_to_add(tmp_path):
    path = write_recipe(tmp_path, [{"function": "mm", "plan": "mine"}], tuning=None)
    before = path.read_bytes()
    done = run_orch("tune", path, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "tuning: demo.tuning.json" in done.stderr
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--target=aarch64-neon", "cannot run aarch64-neon natively"),
        ("--function=mmm", "did you mean 'mm'?"),
        ("--budget=0", "--budget"),
    ],
)
def test_wrong_usage_writes_nothing(tmp_path, flag, message):
    done = run_orch("tune", write_recipe(tmp_path), flag, cwd=tmp_path)
    assert done.returncode == 2
    assert message in done.stderr
    assert [each.name for each in tmp_path.iterdir()] == ["demo.yaml"]

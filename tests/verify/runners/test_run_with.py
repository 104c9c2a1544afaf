"""`--run-with`, with QEMU and with scripts that stand where a board would."""

import fcntl
import json
import shlex

import pytest

from orchestrator.errors import UsageError
from orchestrator.verify.driver import batches
from orchestrator.verify.runners.choice import choose_runner
from orchestrator.verify.verifier import verify_folder
from tests.marks import slow
from tests.support import build_library, run_orch
from tests.verify import tamper

pytestmark = pytest.mark.needs("sh", "qemu-aarch64")


@pytest.fixture
def build(tmp_path):
    return build_library(tmp_path / "build", "aarch64-neon", {"mm": {"m": 3, "n": 5, "k": 4}})


def run_with(build, command):
    return verify_folder(*build, choose_runner("auto", None, command)).verification


def script(text):
    return shlex.join(["sh", "-c", text, "script"])


@pytest.mark.slow
def test_a_script_that_copies_the_driver_passes_from_the_command_line(tmp_path, build):
    wrapper = tmp_path / "on board.sh"
    wrapper.write_text('#!/bin/sh\necho Welcome\ncp "$2" "$1" && exec qemu-aarch64 "$1"\n')
    wrapper.chmod(0o755)
    finished = run_orch("verify", "--json", "--run-with", "'./on board.sh' $copy;", cwd=tmp_path)
    assert finished.returncode == 0, finished.stderr
    assert json.loads(finished.stdout)["builds"][0]["verification"] == {
        "output_digest": None,
        "status": "passed",
        "runner": "run-with",
        "reason": None,
        "note": "run through on board.sh",
    }
    assert (tmp_path / "$copy;").exists()


def test_a_corrupted_kernel_is_caught(build):
    manifest = tamper.overwrite(*build, {"mm": tamper.RETURN})
    verdict = run_with((build[0], manifest), "qemu-aarch64 -cpu cortex-a53")
    assert (verdict.status, verdict.runner) == ("failed", "run-with")


@pytest.mark.parametrize(
    "command", [slow("true"), slow("echo"), "cat", slow("sh -c cat"), slow("ls -l")]
)
def test_a_command_that_does_not_run_the_driver_never_passes(build, command):
    verdict = run_with(build, command)
    assert verdict.status == "not_run"
    assert verdict.reason.startswith("run-with: ")


@pytest.mark.slow
def test_the_reason_names_no_temporary_folder(build):
    verdict = run_with(build, script('echo "cannot copy $1" >&2'))
    assert verdict.reason == "run-with: the driver did not start: cannot copy driver"


def test_a_driver_left_from_an_earlier_run_does_not_pass(tmp_path, monkeypatch, build):
    monkeypatch.chdir(tmp_path)
    command = script('[ -e old ] || cp "$1" old; qemu-aarch64 old')
    assert run_with(build, command).status == "passed"
    verdict = run_with(build, command)
    assert verdict.status == "not_run"
    assert "another driver" in verdict.reason


@pytest.mark.slow
@pytest.mark.needs("flock")
@pytest.mark.parametrize(("then", "reason"), [("wait", "had not finished"), (":", "exit status 0")])
def test_nothing_outlives_the_command(tmp_path, monkeypatch, build, then, reason):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(batches, "_SECONDS_TO_START", 1)
    monkeypatch.setattr(batches, "_BUSY_MACHINE_FACTOR", 0)
    text = f"exec 3>lock; flock 3; (sleep 30; touch survived) & {then}"
    assert reason in run_with(build, script(text)).reason
    with (tmp_path / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # once every process that shared it has ended
    assert not (tmp_path / "survived").exists()


@pytest.mark.parametrize(
    ("runner", "command", "words"),
    [
        ("auto", " ", "is empty"),
        ("auto", "sh 'open", "no closing quotation"),
        ("auto", "A=1 sh", "no shell runs the command"),
        ("qemu", "sh", "takes the place of --runner"),
    ],
)
def test_a_bad_command_is_wrong_usage(runner, command, words):
    with pytest.raises(UsageError, match=words):
        choose_runner(runner, None, command)


def test_output_that_is_cut_short_does_not_blame_the_kernel(build):
    verdict = run_with(build, script('qemu-aarch64 "$1" | head -c 300'))
    assert verdict.status == "not_run"
    assert "output was cut short" in verdict.reason


@pytest.mark.slow
@pytest.mark.needs("qemu-x86_64")
def test_a_cpu_that_lacks_the_features_is_told_from_a_wrong_kernel(tmp_path):
    folder, manifest = build_library(tmp_path, "x86_64-avx2", {"mm": {"m": 3, "n": 8, "k": 4}})
    verdict = run_with((folder, manifest), "qemu-x86_64 -cpu Nehalem")
    assert verdict.status == "not_run"
    assert verdict.reason == "run-with: the CPU behind the command lacks AVX"
    manifest = tamper.overwrite(folder, manifest, {"mm": tamper.RETURN})
    assert run_with((folder, manifest), "qemu-x86_64 -cpu max").status == "failed"


@pytest.mark.slow
def test_a_slow_run_logs_the_case_that_it_is_at(build, caplog):
    caplog.set_level("INFO", "orchestrator")
    assert run_with(build, script('sleep 1.5; qemu-aarch64 "$1"')).status == "passed"
    assert "run-with is at demo_mm, case 1 of" in caplog.text

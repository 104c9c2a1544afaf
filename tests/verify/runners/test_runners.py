"""Every runner passes good code and catches corrupted code."""

import dataclasses
import shutil
import subprocess
import sys

import pytest

from orchestrator.cli import flags
from orchestrator.target import catalog, probe
from orchestrator.verify.runners import cpus, native, registry
from orchestrator.verify.runners.base import Job
from orchestrator.verify.runners.choice import AUTO, RunnerChoice
from orchestrator.verify.runners.process import run_process
from tests.marks import slow
from tests.support import build_library, run_orch
from tests.verify import tamper
from tests.verify.tamper import reasons, verify

SMALL = {"mm": {"m": 3, "n": 5, "k": 4}}


@pytest.mark.parametrize(
    ("runner", "target"),
    [
        ("native", "x86_64-sse2"),
        slow("qemu", "x86_64-avx2"),
        slow("qemu", "aarch64-neon"),
        slow("qemu", "armv7-neon"),
        slow("embedded", "x86_64-sse2"),
        slow("embedded", "aarch64-neon"),
        slow("embedded", "armv7-neon"),
        slow("bochs", "x86_64-avx512"),
        slow("docker", "aarch64-neon"),
    ],
)
def test_a_corrupted_kernel_is_caught_and_the_rest_still_run(tmp_path, use_runner, runner, target):
    use_runner(runner, target)
    assert_corruption_is_caught(tmp_path, runner, target)


def assert_corruption_is_caught(tmp_path, runner, target):
    names = ["wrong", "fault", "hang", "illegal", "sound"]
    specs = {name: {"m": 3, "n": 5, "k": 2 + index} for index, name in enumerate(names)}
    folder, manifest = build_library(tmp_path, target, specs)
    damage = [tamper.RETURN, tamper.READ_NULL, tamper.JUMP_TO_SELF, tamper.ILLEGAL]
    manifest = tamper.overwrite(folder, manifest, dict(zip(names, damage, strict=False)))

    result = verify(folder, manifest, runner)

    assert [k.verification.status for k in result.kernels] == ["failed"] * 4 + ["passed"]
    assert (result.verification.status, result.verification.runner) == ("failed", runner)
    assert result.verification.reason.startswith("demo_wrong: c[0][0] is nan, expected ")
    assert result.verification.reason.endswith("3 more failed")
    found = reasons(result)
    assert "invalid memory access" in found["fault"]
    assert "did not return in time" in found["hang"]
    assert "illegal instruction" in found["illegal"]


@pytest.mark.parametrize("target", ["aarch64-neon", slow("armv7-neon")])
def test_arm_verifies_with_pip_alone(tmp_path, monkeypatch, target):
    folder, manifest = build_library(tmp_path, target, SMALL)
    monkeypatch.setenv("PATH", str(tmp_path))
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    verdict = verify(folder, manifest).verification
    expected = "native" if native.runs_natively(catalog.load(target)) else "embedded"
    assert (verdict.status, verdict.runner) == ("passed", expected)
    assert before == {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_what_nothing_can_run_says_what_to_install(tmp_path, monkeypatch):
    folder, manifest = build_library(tmp_path, "x86_64-avx2", SMALL)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(native, "host_features", lambda: {"sse2": True})
    result = verify(folder, manifest)
    assert (result.verification.status, result.verification.runner) == ("not_run", None)
    assert result.kernels[0].verification == result.verification
    assert "install qemu-user" in result.verification.reason
    assert "install bochs and bochs-term" in result.verification.reason
    assert "start Docker" in result.verification.reason


@pytest.mark.slow
@pytest.mark.parametrize("runner", ["qemu", "embedded"])
def test_only_bochs_claims_avx512(tmp_path, runner):
    verdict = verify(*build_library(tmp_path, "x86_64-avx512", SMALL), runner).verification
    assert verdict.status == "not_run"
    assert "does not emulate AVX-512" in verdict.reason


@pytest.mark.slow
@pytest.mark.needs("qemu-x86_64")
def test_a_feature_that_qemu_turns_out_to_lack_is_not_run(tmp_path, monkeypatch):
    monkeypatch.setitem(cpus.x86._FLAGS, "avx2", "avx512f")
    verdict = verify(*build_library(tmp_path, "x86_64-avx2", SMALL), "qemu").verification
    assert verdict.status == "not_run"
    assert "this QEMU lacks avx512f" in verdict.reason


@pytest.mark.parametrize(
    ("target", "stray"),
    [
        ("x86_64-sse2", "haddps %xmm0, %xmm0"),
        slow("x86_64-sse2", "vzeroupper"),
        slow("aarch64-neon", ".inst 0x4e809400"),  # sdot
        slow("armv7-neon", ".inst 0xeea00a00"),  # vfma
    ],
)
def test_an_instruction_beyond_the_target_faults_under_qemu(tmp_path, use_runner, target, stray):
    use_runner("qemu", target)
    folder, manifest = build_library(tmp_path, target, SMALL)
    manifest = tamper.substitute(folder, manifest, f'void demo_mm(void) {{ __asm__("{stray}"); }}')
    assert "illegal instruction" in verify(folder, manifest, "qemu").verification.reason


@pytest.mark.slow
@pytest.mark.parametrize("runner", ["qemu", "embedded"])
@pytest.mark.parametrize(
    ("base", "triple", "cpu", "features"),
    [
        ("x86_64-sse2", "x86_64-linux-gnu", "nehalem", []),
        ("aarch64-neon", "aarch64-linux-gnu", "cortex-a76", []),
        ("armv7-neon", "armv7-linux-gnueabihf", "cortex-a7", []),
        ("armv7-neon", "armv7-linux-gnueabi", "cortex-a9", ["-neon"]),
    ],
)
def test_an_inline_target_gets_a_runner(
    tmp_path, monkeypatch, use_runner, runner, base, triple, cpu, features
):
    use_runner(runner, base)
    monkeypatch.setattr(catalog, "load", lambda name: probe.resolve(name, triple, cpu, features))
    specs = SMALL | {"whole": {"m": 2, "n": 8, "k": 3, "dtype": "i32"}}
    verdict = verify(*build_library(tmp_path, "mine", specs), runner).verification
    assert (verdict.status, verdict.reason) == ("passed", None)


@pytest.mark.slow
@pytest.mark.needs("sh")
def test_an_emulator_that_does_not_start_gives_no_verdict(tmp_path, monkeypatch):
    broken = tmp_path / "qemu-aarch64"
    broken.write_text(f"#!{shutil.which('sh')}\necho 'missing library' >&2\nexit 127\n")
    broken.chmod(0o755)
    folder, manifest = build_library(tmp_path, "aarch64-neon", SMALL)
    monkeypatch.setenv("PATH", str(tmp_path))
    verdict = verify(folder, manifest, "qemu").verification
    assert verdict.status == "not_run"
    assert verdict.reason == "qemu: the driver did not start: missing library"


def test_the_outer_deadline_ends_an_emulator_that_hangs(tmp_path):
    (tmp_path / "cases").touch()
    paths = (tmp_path / name for name in ("driver", "cases", "results"))
    job = Job(catalog.load("aarch64-neon"), *paths, deadline_seconds=0.2, case_bytes=0)
    assert "had not finished" in run_process([sys.executable, "-c", "while True: pass"], job)


def test_the_runner_flag_offers_each_registered_runner():
    registered = [runner.name for runner in registry.candidates(RunnerChoice())]
    assert list(flags.RunnerName) == [AUTO, *registered]


def test_the_emulators_process_does_not_import_lief():
    code = "import sys, orchestrator.verify.runners.embedded.emulator; print(*sys.modules)"
    assert "lief" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_features_that_arithmetic_never_uses_are_not_needed():
    target = catalog.load("x86_64-sse2")
    target = dataclasses.replace(target, enabled_features=frozenset({"sse2", "rdpru", "avx"}))
    assert cpus.needed_features(target) == {"avx"}


@pytest.mark.slow
def test_doctor_says_what_verifies_each_target_and_what_to_install(tmp_path):
    finished = run_orch("doctor", env={"PATH": str(tmp_path), "COLUMNS": "80"})
    assert finished.returncode == 0
    assert max(map(len, finished.stdout.splitlines())) <= 80
    rows = {words[0]: words[1:] for line in finished.stdout.splitlines() if (words := line.split())}
    assert set(catalog.names()) <= rows.keys()
    assert rows["armv7-neon"][1:5] == ["no", "yes", "no", "no"]
    assert rows["wasm32-simd128"] == ["no", "no", "yes", "no", "no", "embedded"]
    advice = " ".join(finished.stdout.partition("What to install")[2].split())
    assert "install qemu-user (aarch64-*)" in advice
    assert "install qemu-system-arm (cortex-m55)" in advice
    assert "install bochs and bochs-term (x86_64-*)" in advice
    assert "start Docker" in advice

"""What is particular to the bochs runner. The tests of every runner cover the faults it catches."""

import os
import shutil
import signal
import subprocess
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

from orchestrator import manifest as manifests
from orchestrator.target import catalog, cpuid, probe
from orchestrator.verify.driver import batches
from orchestrator.verify.runners import native
from orchestrator.verify.runners.base import CannotRunError, UnavailableError
from orchestrator.verify.runners.bochs import machine, models
from orchestrator.verify.runners.bochs.runner import BochsRunner
from orchestrator.verify.runners.cpu_query import require_features
from orchestrator.verify.verdicts import is_conclusive
from tests.marks import slow
from tests.support import ORCH, build_library, build_programs, heed_signals, run_orch, wait_until
from tests.verify import tamper
from tests.verify.tamper import reasons, verify

pytestmark = pytest.mark.needs("bochs")
TARGET = "x86_64-avx512"
SMALL = {"mm": {"m": 3, "n": 21, "k": 4}}


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    return build_library(tmp_path_factory.mktemp("build"), TARGET, SMALL)


def for_cpu(cpu):
    return probe.resolve("mine", "x86_64-linux-gnu", cpu, [])


def store(folder, manifest):
    (folder / manifests.FILE_NAME).write_text(manifest.model_dump_json())


def test_auto_takes_it_where_the_cpu_lacks_avx512(build, monkeypatch):
    monkeypatch.setattr(native, "host_features", lambda: {"sse2": True})
    verdict = verify(*build).verification
    assert (verdict.status, verdict.runner) == ("passed", "bochs")


@pytest.mark.parametrize(
    ("cpu", "model"),
    [
        ("x86-64", "core2_penryn_t9600"),
        ("x86-64-v3", "corei7_haswell_4770"),
        ("x86-64-v4", "corei7_skylake_x"),
        ("cascadelake", "corei7_icelake_u"),
        ("icelake-server", "corei7_icelake_u"),
    ],
)
def test_the_weakest_model_is_chosen(cpu, model):
    assert models.bochs_model(for_cpu(cpu)) == model


@pytest.mark.parametrize("cpu", ["znver4", "sapphirerapids"])
def test_a_cpu_beyond_it_is_declined(cpu):
    with pytest.raises(CannotRunError, match=r"Bochs's Intel CPUs lack .*avx512bf16"):
        BochsRunner().check(for_cpu(cpu))


@pytest.mark.slow
@pytest.mark.parametrize("model", models.MODELS)
def test_each_model_reports_just_its_features(tmp_path, monkeypatch, model):
    monkeypatch.setattr(machine, "bochs_model", lambda _: model)
    monkeypatch.setattr("orchestrator.verify.runners.cpu_query.name_features", " ".join)
    every = frozenset().union(*(cpuid.tested_features(for_cpu(c)) for c in ("tigerlake", "znver4")))
    with pytest.raises(CannotRunError) as declined:
        wanted = replace(catalog.load(TARGET), enabled_features=every)
        require_features(BochsRunner(), wanted, tmp_path / "cpu")
    lacking = str(declined.value).partition(" lacks ")[2].split()
    assert every.difference(lacking) == models.MODELS[model]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("triple", "cpu"),
    [
        ("x86_64-linux-gnu", "icelake-server"),
        ("x86_64-pc-windows-msvc", "x86-64-v4"),
        ("x86_64-apple-macos13", "cascadelake"),
    ],
)
def test_an_inline_target_passes(tmp_path, monkeypatch, triple, cpu):
    monkeypatch.setattr(catalog, "load", lambda name: probe.resolve(name, triple, cpu, []))
    specs = SMALL | {"whole": {"m": 2, "n": 19, "k": 3, "dtype": "i32"}}
    verdict = verify(*build_library(tmp_path, "mine", specs), "bochs").verification
    assert (verdict.status, verdict.reason) == ("passed", None)


def test_what_only_avx512_code_or_a_whole_pc_can_get_wrong(tmp_path):
    masked = "mov ${:#x}, %eax; kmovw %eax, %k1; vmovups {}"
    faults = {
        "load": (masked.format(0x1FFF, "(%rdi), %zmm0 {%k1}"), "past the end of a"),
        "store": (masked.format(0x8000, "%zmm0, 192(%rdx) {%k1}"), "past the end of c"),
        "pair": ("{evex} vmovddup 44(%rdi), %xmm0", "past the end of a"),
        "vnni": ("vpdpbusd %zmm0, %zmm0, %zmm0", "illegal instruction"),
        "misaligned": ("vmovaps 4(%rdi), %zmm0; vmovaps (%rdi), %zmm0", "misaligned"),
        "port": ("mov $0x401, %dx; out %al, %dx", "invalid memory access"),
        "masks_the_timer": ("cli; jmp .", "invalid memory access"),
        "kernel": ("mov 0xffffffff80100000, %eax", "0xffffffff80100000, which is not its memory"),
        "own_code": ("movb $0, (%rip)", "which is not its memory"),
        "runs_data": ("jmp *%rdi", "read"),
        "breakpoint": ("int3", "ran into a trap"),
        "divides": ("xor %ecx, %ecx; div %ecx", "arithmetic fault"),
    }
    source = "".join(
        f'__attribute__((naked)) void demo_{name}(void) {{ __asm__(R"({code}; ret)"); }}\n'
        for name, (code, _) in faults.items()
    )
    folder, made = build_library(tmp_path, TARGET, dict.fromkeys(faults, SMALL["mm"]))
    found = reasons(verify(folder, tamper.substitute(folder, made, source), "bochs"))
    assert {n: found[n] for n, (_, words) in faults.items() if words not in found[n]} == {}


def test_the_last_pair_of_a_buffer_may_be_duplicated(tmp_path):
    """Bochs by itself reads twice as much for this form of vmovddup."""
    source = """typedef float Four __attribute__((vector_size(16)));
    void demo_mm(float *a, float *b, float *c) {
        Four twice;
        __asm__("%{evex%} vmovddup %1, %0" : "=x"(twice) : "m"(*(double *)a));
        *c = twice[0] * b[0] + twice[3] * b[1];
    }"""
    folder, made = build_library(tmp_path, TARGET, {"mm": {"m": 1, "n": 1, "k": 2}})
    assert reasons(verify(folder, tamper.substitute(folder, made, source), "bochs")) == {"mm": None}


@pytest.mark.slow
@pytest.mark.parametrize(("features", "status"), [([], "not_run"), (["-gfni"], "passed")])
def test_code_that_bochs_gets_wrong_is_declined(tmp_path, features, status):
    target = {"name": "mine", "base": TARGET, "cpu": "icelake-server", "features": features}
    inputs = {name: {"dtype": "i8", "shape": [75]} for name in "ab"}
    divides = {
        "inputs": inputs,
        "steps": {"y": {"op": "div", "args": ["a", "b"]}},
        "outputs": ["y"],
    }
    verdict = verify(*build_programs(tmp_path, "mine", {"p": divides}, targets=[target]), "bochs")
    assert verdict.verification.status == status
    assert status == "passed" or "add -gfni" in verdict.verification.reason


@pytest.mark.slow
def test_batches_change_no_verdict_or_digest(tmp_path, monkeypatch):
    specs = {"mm": {"m": 40, "n": 300, "k": 200}}  # Its cases span many of Bochs's blocks of RAM.
    expected = verify(*build_library(tmp_path, "x86_64-sse2", specs, {"bit_exact": True}))
    built, jobs = build_library(tmp_path, TARGET, specs, {"bit_exact": True}), []
    run = BochsRunner.run
    monkeypatch.setattr(BochsRunner, "run", lambda self, job: jobs.append(job) or run(self, job))
    monkeypatch.setattr(batches, "_BATCH_BYTES", 600_000)
    [kernel] = verify(*built, "bochs").kernels
    assert kernel.verification.status == "passed"
    assert kernel.verification.output_digest == expected.kernels[0].verification.output_digest
    assert len(jobs) > 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("megabytes", "words"), [(8, "do not fit in the 8 MB"), (20, "out of memory: a case needs")]
)
def test_too_little_memory_is_no_verdict(tmp_path, monkeypatch, megabytes, words):
    monkeypatch.setattr(machine, "_MOST_MEGABYTES", megabytes)
    monkeypatch.setattr(batches, "_BATCH_BYTES", 1)
    specs = {"r": {"op": "reduce", "fn": "sum", "shape": [3, 1 << 20]}}
    judged = verify(*build_library(tmp_path, TARGET, specs), "bochs")
    assert (judged.verification.status, is_conclusive(judged)) == ("not_run", False)
    assert words in judged.verification.reason


@pytest.fixture
def wrap_bochs(tmp_path, monkeypatch):
    """Puts a script in Bochs's place, in which `bochs` runs the real one."""

    def wrap(script):
        path = tmp_path / "bochs"
        path.write_text(f"#!/bin/sh\nalias bochs={shutil.which('bochs')}\n{script}\n")
        path.chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=":")

    return wrap


@pytest.mark.parametrize("name", ["SEGV", slow("KILL")])
def test_a_crash_of_bochs_is_no_verdict(build, wrap_bochs, name):
    stops_early = '{ head -n 40; echo quit; } | bochs "$@"'
    wrap_bochs(f'[ "$2" = -f ] || {{ bochs "$@"; exit; }}\n{stops_early}; kill -{name} $$')
    verdict = verify(*build, "bochs").verification
    assert verdict.status == "not_run"
    assert "cut short before any wrong answer: Bochs ended: " in verdict.reason


def test_without_its_text_display_it_says_what_to_install(tmp_path, monkeypatch):
    plugins = next(Path("/usr/lib").glob("*/bochs/plugins"))
    for each in plugins.iterdir():
        if "term_gui" not in each.name:
            (tmp_path / each.name).symlink_to(each)
    monkeypatch.setenv("LTDL_LIBRARY_PATH", str(tmp_path))
    with pytest.raises(UnavailableError, match="install bochs-term"):
        BochsRunner().check(catalog.load(TARGET))


@pytest.mark.slow
@pytest.mark.parametrize("terminal", [None, "no-such-terminal"])
def test_it_needs_no_terminal_and_takes_any_folder(build, tmp_path, monkeypatch, terminal):
    monkeypatch.delenv("TERM", raising=False)
    (awkward := tmp_path / 'a b, "c" $HOME #').mkdir()
    folder = shutil.copytree(build[0], awkward / "build")
    store(folder, build[1])
    environment = {"TMPDIR": str(awkward)} | ({"TERM": terminal} if terminal else {})
    done = run_orch("verify", folder, "--runner", "bochs", "--require-verified", env=environment)
    assert done.returncode == 0, done.stdout + done.stderr


def processes_in(folder):
    """The name of each process that works below the folder, by its folder in /proc."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cwd").readlink().is_relative_to(folder):
                found[process] = (process / "comm").read_text().strip()
    return found


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["interrupted", "killed"])
def test_it_opens_no_port_and_does_not_outlive_orch(tmp_path, ending):
    # So much work that Bochs would wait for this kernel far longer than the test does.
    folder, made = build_library(tmp_path, TARGET, {"mm": {"m": 1200, "n": 1200, "k": 1200}})
    store(folder, tamper.overwrite(folder, made, {"mm": tamper.JUMP_TO_SELF}))
    (scratch := tmp_path / "scratch").mkdir()
    command = [*ORCH, "verify", folder, "--runner", "bochs"]
    environment = os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen(command, env=environment, preexec_fn=heed_signals) as orch:
        try:
            wait_until(lambda: any(each.stat().st_size for each in scratch.rglob("results")))
            [bochs] = [path for path, name in processes_in(scratch).items() if "bochs" in name]
            opened = [str(each.readlink()) for each in (bochs / "fd").iterdir()]
        finally:
            orch.send_signal(ending)
    wait_until(lambda: not processes_in(scratch))
    assert [each for each in opened if each.startswith("socket:")] == []

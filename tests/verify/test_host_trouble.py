"""Trouble on the host is never a verdict on the code."""

import resource
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from orchestrator import toolchain
from orchestrator.errors import HostError
from orchestrator.verify import session
from orchestrator.verify.verdicts import is_conclusive
from tests.marks import slow
from tests.support import build_library
from tests.verify import tamper
from tests.verify.tamper import verify

pytestmark = pytest.mark.needs("sh", "qemu-aarch64")
SPECS = {"first": {"m": 3, "n": 5, "k": 4}, "second": {"m": 2, "n": 5, "k": 4}}


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    return build_library(tmp_path_factory.mktemp("build"), "aarch64-neon", SPECS)


@pytest.fixture
def wrap_qemu(tmp_path, monkeypatch):
    """Puts a script in QEMU's place, in which `qemu` runs the real one."""

    def wrap(script):
        path, real = tmp_path / "qemu-aarch64", shutil.which("qemu-aarch64")
        path.write_text(f'#!/bin/sh\n[ -f "$3" ] || exit 1\nalias qemu={real}\n{script}\n')
        path.chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=":")

    return wrap


def host_trouble(result):
    """The reason for a `not_run` that must be about the host and not about the build."""
    assert result.verification.status == "not_run"
    assert not is_conclusive(result)
    return result.verification.reason


@pytest.mark.parametrize("name", ["KILL", "ABRT", slow("TERM"), slow("XFSZ")])
def test_a_driver_that_is_killed(build, wrap_qemu, name):
    wrap_qemu(f'qemu "$@" | head -c 300; kill -{name} $$')
    assert "cut short before any wrong answer: killed by" in host_trouble(verify(*build, "qemu"))


def test_a_driver_that_crashes_has_failed(build, wrap_qemu):
    wrap_qemu('qemu "$@" | head -c 300; kill -SEGV $$')
    verdict = verify(*build, "qemu").verification
    assert verdict.status == "failed"
    assert "the driver stopped: killed by signal 11" in verdict.reason


def test_a_wrong_answer_stands_though_the_driver_is_killed_later(tmp_path, wrap_qemu):
    folder, manifest = build_library(tmp_path, "aarch64-neon", SPECS)
    manifest = tamper.overwrite(folder, manifest, {"first": tamper.RETURN})
    wrap_qemu('qemu "$@" | head -c 1500; kill -KILL $$')
    verdict = verify(folder, manifest, "qemu").verification
    assert verdict.status == "failed"
    assert verdict.reason.startswith("demo_first: c[0][0] is nan")


def test_a_driver_that_is_refused_memory(tmp_path, needs_cpu, monkeypatch):
    needs_cpu("x86_64-sse2")
    build = build_library(tmp_path, "x86_64-sse2", {"mm": {"m": 600, "n": 600, "k": 1}})

    class Limited(subprocess.Popen):
        def __init__(self, command, **keywords):
            if len(command) == 1:
                command = ["sh", "-c", 'ulimit -d 1500; exec "$0"', *command]
            super().__init__(command, **keywords)

    monkeypatch.setattr(subprocess, "Popen", Limited)
    assert "out of memory" in host_trouble(verify(*build, "native"))


def test_a_verifier_that_is_refused_memory(build, monkeypatch):
    monkeypatch.setattr(session, "_judge", lambda *_: bytes(1 << 60))
    assert "ran out of memory" in host_trouble(verify(*build, "qemu"))


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("kill -KILL $$", "ld.lld was ended by signal 9"),
        slow("echo 'LLVM ERROR: out of memory' >&2; kill -ABRT $$", "out of memory"),
        slow("echo 'error: cannot write: No space left on device' >&2; exit 1", "No space left"),
    ],
)
def test_a_linker_in_trouble(build, monkeypatch, script, words):
    run = subprocess.run

    def run_or_fail(command, **keywords):
        return run(["sh", "-c", script] if "ld.lld" in command else command, **keywords)

    monkeypatch.setattr(subprocess, "run", run_or_fail)
    assert words in host_trouble(verify(*build, "qemu"))


def test_the_compilers_own_words_for_a_full_disk_are_known(tmp_path):
    with pytest.raises(HostError, match=f"clang could not work in {tmp_path}"):
        toolchain.run("clang", "-E", "-x", "c", "-", "-o", "/dev/full", folder=tmp_path)


@contextmanager
def files_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("size", [100, 5000])
def test_files_that_cannot_be_written_whole(build, size):
    with files_limited_to(size):
        result = verify(*build, "qemu")
    assert host_trouble(result)

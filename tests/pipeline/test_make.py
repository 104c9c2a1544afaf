import dataclasses
import hashlib

import pytest

from orchestrator import manifest
from orchestrator.binary.inspect import inspect_for
from orchestrator.pipeline.request import BuildRequest
from orchestrator.pipeline.tasks import build_into, verify_again
from orchestrator.verify.runners.choice import RunnerChoice
from tests.support import build_library, describe_build

SPECS = {"mm": {"m": 5, "n": 9, "k": 3}}


def test_manifest_describes_the_files(tmp_path):
    folder, made = build_library(tmp_path, "aarch64-neon", SPECS)
    assert manifest.read(folder) == made
    assert made.verification.status == "not_run"
    cmake_package = ("demoConfig.cmake", "demoConfigVersion.cmake")
    assert made.files == {
        name: hashlib.sha256((folder / name).read_bytes()).hexdigest()
        for name in ("demo.h", "demo.ll", "demo.o", "libdemo.a", *cmake_package)
    }
    assert (folder / "demo.o").read_bytes() in (folder / "libdemo.a").read_bytes()


def test_header_is_the_same_for_every_target(tmp_path):
    targets = ("x86_64-avx512", "aarch64-neon", "armv7-neon")
    assert len({build_library(tmp_path, t, SPECS)[1].files["demo.h"] for t in targets}) == 1


def test_too_much_stack_fails_the_build_for_good(tmp_path):
    spilling = {"gemm_tile_size": "12:1:4*vectwidth", "max_stack_bytes": 16}
    build = describe_build("aarch64-neon", {"mm": {"m": 12, "n": 16, "k": 64}}, spilling)
    made = build_into(BuildRequest.of(build), tmp_path / "out", RunnerChoice())
    used = made.kernels[0].stack_bytes
    assert made.verification.status == "failed"
    assert f"mm uses {used} bytes of stack, the least" in made.verification.reason
    assert made.verification.reason.endswith("is 16; raise it, or leave out gemm_tile_size")
    assert made.kernels[0].verification.reason == made.error
    assert verify_again(tmp_path / "out", RunnerChoice()) == made


@pytest.mark.parametrize(
    ("target", "symbol", "status"),
    [
        ("cortex-m4", "memset", "failed"),
        ("cortex-m4", "__aeabi_fmul", "failed"),
        ("cortex-m4", "__aeabi_dmul", "not_run"),
        ("armv7-neon", "__aeabi_dmul", "failed"),
        ("x86_64-avx2", "__chkstk", "failed"),
    ],
)
def test_only_missing_arithmetic_may_be_undefined(tmp_path, monkeypatch, target, symbol, status):
    def inspect_with_symbol(*arguments):
        return dataclasses.replace(inspect_for(*arguments), undefined_symbols=[symbol])

    monkeypatch.setattr("orchestrator.pipeline.compile.inspect_for", inspect_with_symbol)
    _, made = build_library(tmp_path, target, SPECS)
    assert (made.verification.status, made.undefined_symbols) == (status, [symbol])

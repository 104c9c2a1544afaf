"""A large job runs the driver several times, which keeps the temporary files small."""

import pytest

from orchestrator.pipeline.make import make_build
from orchestrator.verify.driver import batches
from orchestrator.verify.runners.native import NativeRunner
from tests.support import build_library, describe_programs
from tests.verify.tamper import reasons, substitute, verify

HOST = "x86_64-sse2"


@pytest.fixture
def disk_bytes(monkeypatch, needs_cpu):
    """What the temporary folder holds after each native run of the driver."""
    needs_cpu(HOST)
    run, sizes = NativeRunner.run, []

    def measuring(runner, job):
        exit_message = run(runner, job)
        sizes.append(sum(path.stat().st_size for path in job.cases.parent.iterdir()))
        return exit_message

    monkeypatch.setattr(NativeRunner, "run", measuring)
    return sizes


@pytest.mark.slow
def test_the_files_hold_three_copies_of_a_large_operand_at_most(tmp_path, disk_bytes):
    specs = {name: {"op": "reduce", "fn": "sum", "shape": [3000, 3000]} for name in "ab"}
    assert verify(*build_library(tmp_path, HOST, specs)).verification.status == "passed"
    assert len(disk_bytes) == 6
    assert max(disk_bytes) < 3.1 * 4 * 3000 * 3000


def test_batches_change_no_verdict_or_digest(tmp_path, monkeypatch, disk_bytes):
    specs = {name: {"m": 1, "n": 1, "k": 1} for name in ("late", "faults", "sound")}
    source = """
    #define KERNEL(name) void demo_##name(float *a, volatile float *b, float *c)
    KERNEL(late) { *c = *b == __builtin_inff() ? 0 : *a * *b; }
    KERNEL(faults) { *c = b[1]; }
    KERNEL(sound) { *c = *a * *b; }"""
    folder, made = build_library(tmp_path, HOST, specs, {"bit_exact": True})
    made = substitute(folder, made, source)
    at_once = verify(folder, made)
    assert [reason is None for reason in reasons(at_once).values()] == [False, False, True]
    assert len(disk_bytes) == 1
    monkeypatch.setattr(batches, "_BATCH_BYTES", 1000)
    assert verify(folder, made) == at_once
    assert len(disk_bytes) > 10


@pytest.mark.slow
def test_each_batch_runs_the_variant_that_is_being_verified(tmp_path, monkeypatch, needs_cpu):
    needs_cpu("x86_64-avx2")
    targets = [{"name": "both", "base": HOST, "variants": ["x86_64-avx2", HOST]}]
    kernels = {"mm": {"op": "gemm", "m": 2, "n": 3, "k": 2, "dtype": "i32", "packed_b": True}}
    build = describe_programs(tmp_path, "both", {}, targets=targets, kernels=kernels)
    made = make_build(build, tmp_path / "build")
    monkeypatch.setattr(batches, "_BATCH_BYTES", 1)
    assert verify(tmp_path / "build", made, "native").verification.status == "passed"

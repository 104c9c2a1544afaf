"""`orch bench`, as a user runs it. No test here judges a speed."""

import json
import platform

import pytest

from tests.support import run_orch

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="this CPU lacks SSE2")

RECIPE = """
targets: [x86_64-sse2, aarch64-neon]
option_sets:
  speed: {}
  size: {optimize_for_size: true}
kernels:
  mm: {op: gemm, m: 8, n: 12, k: 5, batch: 2}
  mv: {op: gemv, dtype: f64, m: 12, k: 7, addend: true}
  block: {op: gemm, m: runtime, n: 20, k: 4, packed_b: true, bias: true, activation: tanh}
  bounded: {op: gemm, dtype: i32, m: 3, n: runtime, k: 4, ldb: 6, ldc: 6}
"""


@pytest.fixture
def bench(tmp_path):
    def run(*arguments, recipe=RECIPE):
        (tmp_path / "demo.yaml").write_text(recipe)
        return run_orch("bench", "demo.yaml", *arguments, cwd=tmp_path, env={"COLUMNS": "80"})

    return run


def test_json_has_every_native_build_and_says_what_was_left_out(bench, tmp_path):
    finished = bench("--json", "--count", 10)
    assert finished.returncode == 0, finished.stderr
    builds, left_out = (json.loads(finished.stdout)[key] for key in ("builds", "left_out"))
    assert [build["id"] for build in builds] == ["demo/x86_64-sse2/speed", "demo/x86_64-sse2/size"]
    assert [each["id"] for each in left_out] == [
        "demo/aarch64-neon/speed",
        "demo/aarch64-neon/size",
    ]
    for build in builds:
        kernels = build["kernels"]
        assert [kernel["count"] for kernel in kernels] == [None, None, 10, 6]
        flops = [kernel["gflops"] * kernel["ns_per_call"] for kernel in kernels]
        assert flops == pytest.approx([2 * 8 * 12 * 5 * 2, 2 * 12 * 7, 2 * 10 * 20 * 4, 144])
        for k in kernels:
            assert k["speedup"] == pytest.approx(k["plain_c_ns_per_call"] / k["ns_per_call"])
            assert k["share_of_peak"] == pytest.approx(k["gflops"] / k["peak_gflops"])
    assert [path.name for path in tmp_path.iterdir()] == ["demo.yaml"]


@pytest.mark.slow
def test_the_table_puts_option_sets_together(bench):
    finished = bench()
    assert finished.returncode == 0, finished.stderr
    lines = finished.stdout.splitlines()
    rows = [line.split()[:2] for line in lines if line.startswith(("mm", "mv"))]
    assert rows == [["mm", "speed"], ["mm", "size"], ["mv", "speed"], ["mv", "size"]]
    assert "block (64)" in finished.stdout
    assert max(map(len, lines)) <= 80
    assert finished.stderr.count("aarch64-neon is not timed") == 1


def test_an_emulator_is_never_timed(bench):
    finished = bench("--target", "aarch64-neon")
    assert (finished.returncode, finished.stdout) == (2, "")
    assert "cannot run aarch64-neon natively" in finished.stderr


def test_a_count_that_needs_too_much_memory_is_refused(bench):
    finished = bench("--count", 10**9)
    assert finished.returncode == 2
    assert "too large for demo_block" in finished.stderr


def test_reductions_and_programs_are_timed(bench):
    recipe = """
    targets: [x86_64-sse2]
    kernels:
      top: {op: reduce, shape: [6, 50], axes: [1], fn: max}
    programs:
      mix:
        inputs: {a: &row {dtype: f32, shape: [10]}, b: *row, c: *row, d: *row}
        steps:
          x: {op: add, args: [a, b]}
          y: {op: mul, args: [c, d]}
        outputs: [x, y]
    """
    finished = bench("--json", recipe=recipe)
    assert finished.returncode == 0, finished.stderr
    (build,) = json.loads(finished.stdout)["builds"]
    timings = [*build["kernels"], *build["programs"]]
    assert [each["gflops"] * each["ns_per_call"] for each in timings] == pytest.approx([300, 20])

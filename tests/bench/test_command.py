"""`orch bench`, as a user runs it. No test here judges a speed."""

import json
import platform

import pytest

from tests.support import dense_layers, run_orch
from tests.tuning.project import TARGET, builds_of, runner_up, write_entries, write_recipe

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


@pytest.mark.slow
def test_i8_is_measured_against_the_cpu_s_dot_product(bench):
    recipe = """
    targets: [x86_64-sse2, aarch64-dotprod, cortex-m4, cortex-m0plus]
    kernels: {q: {op: gemm, dtype: i8, m: 4, n: 16, k: 32, packed_b: true, bias: true}}
    """
    finished = bench("--json", recipe=recipe)
    assert finished.returncode == 0, finished.stderr
    results = json.loads(finished.stdout)
    [timed] = results["builds"][0]["kernels"]
    assert timed["gflops"] * timed["ns_per_call"] == pytest.approx(2 * 2048)
    counted = [build["kernels"][0] for build in results["counts"]]
    assert [each["vector_multiply_adds"] for each in counted] == [2048 // 16, 2048 // 2, 2048]
    assert all(each["instructions_per_multiply_add"] > 1 for each in counted)


@pytest.mark.slow
def test_json_keeps_times_and_counts_apart(bench, tmp_path):
    finished = bench("--json", "--count", 10)
    assert finished.returncode == 0, finished.stderr
    results = json.loads(finished.stdout)
    builds, counts = results["builds"], results["counts"]
    assert [build["id"] for build in builds] == ["demo/x86_64-sse2/speed", "demo/x86_64-sse2/size"]
    assert [build["id"] for build in counts] == [
        "demo/aarch64-neon/speed",
        "demo/aarch64-neon/size",
    ]
    assert results["left_out"] == []
    for build in counts:
        assert build["unit"] == "instructions"
        kernels = build["kernels"]
        assert [k["count"] for k in kernels] == [None, None, 10, 6]
        assert [k["vector_multiply_adds"] for k in kernels] == [240, 42, 200, 18]
        for k in kernels:
            ratio = k["instructions"] / k["vector_multiply_adds"]
            assert k["instructions_per_multiply_add"] == ratio > 1
            assert "ns_per_call" not in k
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
    assert rows == [["mm", "speed"], ["mm", "size"], ["mv", "speed"], ["mv", "size"]] * 2
    assert "block (64)" in finished.stdout
    assert max(map(len, lines)) <= 80


@pytest.mark.slow
def test_soft_float_and_fuel_are_labelled(bench):
    recipe = """
    targets: [cortex-m4, wasm32-simd128]
    kernels: {mm: {op: gemm, dtype: f64, m: 1, n: 2, k: 2}}
    """
    finished = bench(recipe=recipe)
    assert finished.returncode == 0, finished.stderr
    lines = finished.stdout.splitlines()
    assert "demo/cortex-m4  a count in unicorn, not a time" in lines
    headings = [line.split()[4:-2] for line in lines if line.startswith("kernel")]
    assert headings == [["instructions", "helpers"], ["fuel"]]
    assert {"helpers", "fuel"} <= {line.partition(":")[0] for line in lines}


def test_an_emulator_is_never_timed(bench):
    recipe = """
    kernels:
      mm: {op: gemm, m: 3, n: 3, k: 3}
      top: {op: reduce, shape: [6, 50], axes: [1], fn: max}
    programs:
      twice:
        inputs: {a: {dtype: f32, shape: [10]}}
        steps: {x: {op: add, args: [a, a]}}
        outputs: [x]
    """
    finished = bench("--target", "aarch64-neon", recipe=recipe)
    assert finished.returncode == 0, finished.stderr
    rows = {line.split()[0]: line.split() for line in finished.stdout.splitlines() if line}
    assert rows["kernel"][-3:] == ["instructions", "per", "FMA"]
    assert rows["program"] == ["program", "options", "instructions"]
    assert finished.stdout.count(", not a time") == 2
    # 27 multiply-adds need 7 vectors of 4.
    assert rows["mm"][-1] == f"{int(rows['mm'][-2]) / 7:.2f}"
    assert rows["top"][-1] == "-"


def test_a_target_that_no_emulator_runs_is_left_out_with_the_reason(bench, tmp_path):
    (tmp_path / "wide.yaml").write_text("{triple: x86_64-pc-windows-msvc, cpu: x86-64-v4}")
    recipe = "{targets: [x86_64-sse2, ./wide.yaml], kernels: {mm: {op: gemm, m: 2, n: 2, k: 2}}}"
    finished = bench("--json", recipe=recipe)
    assert finished.returncode == 0, finished.stderr
    (left_out,) = json.loads(finished.stdout)["left_out"]
    assert left_out["id"] == "demo/wide/default"
    assert "QEMU does not emulate AVX-512" in left_out["reason"]


@pytest.mark.parametrize(
    ("dtype", "size", "limit"), [("f32", 2048, "2,000,000,000"), ("f64", 300, "20,000,000 in soft")]
)
def test_a_product_past_the_limit_is_not_even_built(bench, dtype, size, limit):
    kernels = {"big": {"op": "gemm", "dtype": dtype, **dict.fromkeys("mnk", size)}}
    finished = bench("--target", "cortex-m4", recipe=json.dumps({"kernels": kernels}))
    assert (finished.returncode, finished.stdout) == (2, "")
    message = " ".join(finished.stderr.split())
    assert "demo/cortex-m4 is left out: big takes" in message
    assert f"the limit for a count is {limit}" in message


def test_a_count_that_needs_too_much_memory_is_refused(bench):
    finished = bench("--count", 10**9)
    assert finished.returncode == 2
    assert "too large for demo_block" in finished.stderr


@pytest.mark.slow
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


@pytest.mark.slow
def test_tuned_plans_are_marked_in_times_and_counts(tmp_path):
    programs = {"net": dense_layers([6, 9, 5])}
    path = write_recipe(tmp_path, programs=programs, targets=[TARGET, "aarch64-neon"])
    entries = [
        runner_up(build, name)[0] | {"target": build.target.name}
        for build in builds_of(path)
        for name in ("mm", "net.gemm1")
    ]
    write_entries(path, entries)
    finished = run_orch("bench", path, "--all-targets", cwd=tmp_path)
    assert finished.returncode == 0, finished.stderr
    rows = [line for line in finished.stdout.splitlines() if line.startswith(("mm ", "net "))]
    assert [" tuned " in row for row in rows[::2]] == [True, True]
    assert [row.endswith(" 1 tuned") for row in rows[1::2]] == [True, True]

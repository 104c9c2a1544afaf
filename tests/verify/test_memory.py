"""Verification takes at most 4 times the memory of the operands that are touched, plus 300 MB."""

import math
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import pytest

from orchestrator import manifest
from orchestrator.kernels.spec import load_spec
from tests.program.importers.onnx.making import build_models, parse, weights
from tests.support import ORCH, build_library, build_programs
from tests.verify.programs import program
from tests.verify.tamper import verify

MEGABYTE = 10**6
LONG_STRIDES = {"m": 4, "n": 4, "k": 4, "batch": 4} | {f"stride_{x}": 80_000_000 for x in "abc"}
LONG_ROWS = {"m": 2048, "n": 4, "k": 4, "lda": 1 << 17, "ldc": 1 << 17}
EXACT = {"bit_exact": True}

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")]


def touched_bytes(keys):
    spec = load_spec({"op": "gemm"} | keys)
    touched = [each for each in spec.operands() if each.is_read or each.is_written]
    return sum(each.dtype.size * min(math.prod(each.shape), each.extent) for each in touched)


def resident_bytes(process, of_parent=0):
    """Of a process and its descendants. A page that they share counts once."""
    folder = Path("/proc", str(process))
    try:
        kilobytes = (folder / "smaps_rollup").read_text().partition("\nPss:")[2].split()[0]
        children = " ".join(path.read_text() for path in folder.glob("task/*/children"))
    except (OSError, IndexError):  # it has just ended
        return 0
    own = 1024 * int(kilobytes)
    # Between vfork and exec, a child reports its parent's memory as its own.
    if math.isclose(own, of_parent, rel_tol=0.01):
        return 0
    return own + sum(resident_bytes(child, own) for child in children.split())


def assert_within_the_bound(folder, made, runner, touched):
    (folder / manifest.FILE_NAME).write_text(manifest.dump(made))
    peak = 0
    with subprocess.Popen([*ORCH, "verify", folder, "--runner", runner]) as process:
        while process.poll() is None:
            peak = max(peak, resident_bytes(process.pid))
            time.sleep(0.05)
    assert manifest.read(folder).verification.status == "passed"
    assert touched + 30 * MEGABYTE < peak <= 4 * touched + 300 * MEGABYTE


@pytest.mark.parametrize(
    ("runner", "target", "kernels"),
    [
        ("native", "x86_64-sse2", [{"m": 4096, "n": 4096, "k": 4}]),
        ("native", "x86_64-sse2", [LONG_STRIDES, LONG_ROWS, LONG_STRIDES | {"alpha": 0}]),
        ("qemu", "armv7-neon", [LONG_STRIDES, LONG_ROWS]),
        ("embedded", "aarch64-neon", [LONG_STRIDES, LONG_ROWS]),
        ("embedded", "cortex-m4", [{"m": 4, "n": 4, "k": 4, "dtype": "f64"}]),
        ("embedded", "wasm32-simd128", [LONG_STRIDES, LONG_ROWS]),
    ],
)
def test_all_processes_keep_within_the_bound(tmp_path, use_runner, runner, target, kernels):
    use_runner(runner, target)
    folder, made = build_library(tmp_path, target, {f"k{i}": k for i, k in enumerate(kernels)})
    assert_within_the_bound(folder, made, runner, max(map(touched_bytes, kernels)))


@pytest.mark.parametrize("is_from_onnx", [False, True])
def test_a_program_keeps_within_the_bound(tmp_path, is_from_onnx):
    w = weights(2, 2048)
    if is_from_onnx:
        text = "(float[2048,2] x) => (float[2048,2048] y) {m = MatMul(x, w) y = Sigmoid(m)}"
        built = build_models(tmp_path, "x86_64-sse2", {"p": parse(text, w=w)})
    else:
        steps = program([2048, 2], ("m", "matmul", ["x", "w"]), ("y", "sigmoid", ["m"]), w=w)
        built = build_programs(tmp_path, "x86_64-sse2", {"p": steps})
    assert_within_the_bound(*built, "native", 4 * 2048 * 2048)


def test_a_model_with_large_weights_keeps_within_the_bound(tmp_path):
    w = weights(4608, 4608)
    model = parse("(float[1,4608] x) => (float[1,4608] y) {y = MatMul(x, w)}", w=w)
    built = build_models(tmp_path, "x86_64-sse2", {"p": model})
    assert_within_the_bound(*built, "native", w.nbytes)


@pytest.mark.parametrize(
    ("keys", "options"),
    [
        ({"op": "gemv", "m": 2048, "k": 4100}, EXACT),
        ({"m": 4100, "n": 2048, "k": 2, "beta": 0.5, "activation": "tanh"}, EXACT),
        ({"m": 2, "n": 2, "k": 1 << 20, "batch": 2, "dtype": "f64"}, {}),
        ({"m": 1, "n": 128, "k": 256, "batch": 512, "stride_b": 0}, EXACT),
        ({"op": "reduce", "fn": "prod", "shape": [2048, 4100]}, EXACT),
        ({"op": "reduce", "fn": "max", "shape": [2, 2048, 2100], "axes": [0]}, {}),
    ],
)
def test_inputs_and_expectations_are_made_in_blocks(tmp_path, keys, options):
    """tracemalloc counts numpy's arrays exactly, so a smaller kernel shows a wasteful step."""
    built = build_library(tmp_path, "x86_64-sse2", {"k": keys}, options)
    tracemalloc.start()
    try:
        verdict = verify(*built).verification
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert verdict.status == "passed"
    assert peak <= 3.5 * touched_bytes(keys) + 50 * MEGABYTE

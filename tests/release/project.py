"""The project that these tests release."""

import json

from tests.support import run_orch

RECIPE = """\
version: 1.2.0
targets: [x86_64-sse2, aarch64-neon]
option_sets: {speed: {}, size: {optimize_for_size: true}}
kernels:
  mm: {op: gemm, m: 2, n: 2, k: 2}
programs:
  twice:
    cpp_class: Twice
    inputs: {x: {dtype: f32, shape: [4]}}
    steps: {y: {op: add, args: [x, x]}}
    outputs: [y]
"""
ARM = "demo/aarch64-neon/speed"


def succeed(*arguments, **options):
    finished = run_orch(*arguments, **options)
    assert finished.returncode == 0, finished.stderr
    return finished


def edit_manifest(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def contents(folder, pattern="*"):
    return {path.name: path.read_bytes() for path in folder.glob(pattern)}

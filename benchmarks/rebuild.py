"""A cold build against an unchanged rebuild: `python -m benchmarks.rebuild`."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ORCH = (sys.executable, "-m", "orchestrator")
ROUNDS = 3
CASES = {
    "one 8×8×8 kernel, native": ("small.yaml",),
    "the starter recipes, native": (),
    "the starter recipes, `--all-targets`": ("--all-targets",),
}


def seconds(folder: str, *arguments: str) -> float:
    environment = os.environ | {"ORCH_CACHE_DIR": str(Path(folder, "cache"))}
    start = time.perf_counter()
    subprocess.run(
        [*ORCH, *arguments], cwd=folder, env=environment, capture_output=True, check=True
    )
    return time.perf_counter() - start


def cold_and_warm(arguments: tuple[str, ...]) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        seconds(folder, "init")
        Path(folder, "small.yaml").write_text("kernels: {mm: {op: gemm, m: 8, n: 8, k: 8}}")
        return seconds(folder, "build", *arguments), seconds(folder, "build", *arguments)


if __name__ == "__main__":
    for name, arguments in CASES.items():
        rounds = [cold_and_warm(arguments) for _ in range(ROUNDS)]
        cold, warm = map(statistics.median, zip(*rounds, strict=True))
        print(f"| {name} | {cold:.2f} s | {warm:.2f} s | {warm / cold:.0%} |")

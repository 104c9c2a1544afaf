"""A cold build against an unchanged rebuild: `python -m benchmarks.rebuild`."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.commands import ORCH

CASES = {
    "kernel": ("one 8×8×8 kernel, native", ("small.yaml",)),
    "starters": ("the starter recipes, native", ()),
    "all-targets": ("the starter recipes, `--all-targets`", ("--all-targets",)),
}
"""The title of each case, and its arguments for `orch build`."""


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


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.rebuild", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="to take the median of; default: 3")
    parser.add_argument("--case", action="append", choices=CASES, help="default: all")
    given = parser.parse_args()
    if given.rounds < 1:
        parser.error("--rounds must be at least 1")
    for case in given.case or CASES:
        title, arguments = CASES[case]
        rounds = [cold_and_warm(arguments) for _ in range(given.rounds)]
        cold, warm = map(statistics.median, zip(*rounds, strict=True))
        print(f"| {title} | {cold:.2f} s | {warm:.2f} s | {warm / cold:.0%} |")


if __name__ == "__main__":
    main()

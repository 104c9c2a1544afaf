"""A cold build against the next one, with or without an edit: `python -m benchmarks.rebuild`."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.commands import ORCH

ONE_MORE = "  one_more: {op: gemm, m: 13, n: 7, k: 9}\n"


class Case(NamedTuple):
    title: str
    arguments: tuple[str, ...] = ()
    kernel: str | None = None
    """The entry of a recipe that is built in place of the starters."""
    addition: str = ""
    """Kernels that the second build has too."""


def sweep(m: list[int], n: list[int], k: list[int]) -> str:
    return f"{{op: gemm, sweep: {{m: {m}, n: {n}, k: {k}}}}}"


CASES = {
    "kernel": Case("one 8×8×8 kernel, unchanged", kernel="{op: gemm, m: 8, n: 8, k: 8}"),
    "starters": Case("the starter recipes, unchanged"),
    "all-targets": Case("the same with `--all-targets`", ("--all-targets",)),
    "add-small": Case(
        "150 kernels up to 12×12×12, and one more",
        kernel=sweep([2, 3, 4, 6, 8, 12], [3, 4, 6, 8, 12], [3, 4, 6, 8, 12]),
        addition=ONE_MORE,
    ),
    "add": Case(
        "150 kernels up to 32×32×32, and one more",
        kernel=sweep([4, 8, 12, 17, 24, 32], [4, 8, 15, 24, 32], [4, 8, 16, 25, 32]),
        addition=ONE_MORE,
    ),
}


def seconds(folder: str, *arguments: str) -> float:
    environment = os.environ | {"ORCH_CACHE_DIR": str(Path(folder, "cache"))}
    start = time.perf_counter()
    subprocess.run(
        [*ORCH, *arguments], cwd=folder, env=environment, capture_output=True, check=True
    )
    return time.perf_counter() - start


def cold_and_warm(case: Case) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        seconds(folder, "init")

        def build(addition: str) -> float:
            if not case.kernel:
                return seconds(folder, "build", *case.arguments)
            Path(folder, "own.yaml").write_text(f"kernels:\n{addition}  mm: {case.kernel}\n")
            return seconds(folder, "build", "own.yaml", *case.arguments)

        return build(""), build(case.addition)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.rebuild", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="to take the median of; default: 3")
    parser.add_argument("--case", action="append", choices=CASES, help="default: all")
    given = parser.parse_args()
    if given.rounds < 1:
        parser.error("--rounds must be at least 1")
    for case in map(CASES.__getitem__, given.case or CASES):
        rounds = [cold_and_warm(case) for _ in range(given.rounds)]
        cold, warm = map(statistics.median, zip(*rounds, strict=True))
        print(f"| {case.title} | {cold:.2f} s | {warm:.2f} s | {warm / cold:.0%} |")


if __name__ == "__main__":
    main()

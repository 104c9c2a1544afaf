"""How the time of a build grows with its kernels."""

import itertools
import time
from pathlib import Path

from benchmarks.commands import build
from benchmarks.markdown import print_table
from benchmarks.shapes import Shape
from orchestrator.dtypes import DType

_TARGET = "x86_64-avx2"
_SIZES = (2, 3, 5, 8, 11, 16, 20, 23, 32, 40)


def print_scaling(scratch: Path) -> None:
    thousand, hundred = [], []
    for indices in itertools.product(range(len(_SIZES)), repeat=3):
        thousand.append(Shape(DType.F32, *(_SIZES[index] for index in indices)))
        # A Latin square, so that both sets have the same mix of sizes.
        if sum(indices) % len(_SIZES) == 0:
            hundred.append(thousand[-1])
    one, few, many = (_seconds(shapes, scratch) for shapes in (hundred[:1], hundred, thousand))
    header = ["1 kernel", "100", "1,000", "1,000 over 100", "the same, less 1 kernel's time"]
    row = [f"{figure:.1f}" for figure in (one, few, many, many / few, (many - one) / (few - one))]
    print_table(f"Seconds to build for {_TARGET}, in one job", header, [row], text_columns=0)


def _seconds(shapes: list[Shape], scratch: Path) -> float:
    start = time.perf_counter()
    build(scratch, _TARGET, "--jobs", "1", kernels={shape.name: shape.keys for shape in shapes})
    return time.perf_counter() - start

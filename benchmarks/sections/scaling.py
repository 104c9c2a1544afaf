"""How the time of a build grows with its kernels."""

import itertools
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.commands import build
from benchmarks.markdown import print_table
from benchmarks.shapes import Shape
from orchestrator.dtypes import DType

_TARGET = "x86_64-avx2"


def print_scaling(sizes: Sequence[int], scratch: Path) -> None:
    """With n sizes, times libraries of 1, n² and n³ kernels."""
    cube, square = [], []
    for indices in itertools.product(range(len(sizes)), repeat=3):
        cube.append(Shape(DType.F32, *(sizes[index] for index in indices)))
        # A Latin square, so that both sets have the same mix of sizes.
        if sum(indices) % len(sizes) == 0:
            square.append(cube[-1])
    one, few, many = (_seconds(shapes, scratch) for shapes in (square[:1], square, cube))
    fewer, more = f"{len(square):,}", f"{len(cube):,}"
    header = ["1 kernel", fewer, more, f"{more} over {fewer}", "the same, less 1 kernel's time"]
    row = [f"{figure:.1f}" for figure in (one, few, many, many / few, (many - one) / (few - one))]
    print_table(f"Seconds to build for {_TARGET}, in one job", header, [row], text_columns=0)


def _seconds(shapes: list[Shape], scratch: Path) -> float:
    start = time.perf_counter()
    build(scratch, _TARGET, "--jobs", "1", kernels={shape.name: shape.keys for shape in shapes})
    return time.perf_counter() - start

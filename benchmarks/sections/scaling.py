"""How the time of a build grows with its kernels, and with a model's layers."""

import itertools
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import mkdtemp

from benchmarks.commands import build, build_recipe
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


def print_depth_scaling(layers: int, scratch: Path) -> None:
    """Times a convolutional network of so many layers, and one of ten times as many."""
    # Imported here, since the other sections run without LiteRT's schema.
    from benchmarks.sections.tflite_models import conv_chain, trivial

    # The first verification compiles the test driver, which would flatter the ratio.
    _verified(trivial(), scratch)
    results = {count: _verified(conv_chain(count), scratch) for count in (layers, 10 * layers)}
    rows = [
        [count, status, f"{seconds:.1f}", f"{seconds / results[layers][1]:.1f}"]
        for count, (status, seconds) in results.items()
    ]
    header = ["layers", "verdict", "seconds", "over the first"]
    print_table(f"A convolutional network, built and verified for {_TARGET}", header, rows, 2)


def _verified(model: bytes, scratch: Path) -> tuple[str, float]:
    """The verdict on a TFLite model's build, and the seconds that both took."""
    folder = Path(mkdtemp(dir=scratch))
    (folder / "net.tflite").write_bytes(model)
    (recipe := folder / "bench.yaml").write_text("programs: {net: {tflite: net.tflite}}", "utf-8")
    start = time.perf_counter()
    built = build_recipe(recipe, folder, "--target", _TARGET, "--jobs", "1")
    return built.manifest.verification.status, time.perf_counter() - start

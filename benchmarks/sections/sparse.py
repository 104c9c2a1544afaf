"""Products with a constant that is one eighth full, against a full one, on a Cortex-M4."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import mkdtemp

import numpy as np

from benchmarks.markdown import print_table
from benchmarks.sections.count import counted
from benchmarks.shapes import Shape

_SHARE = 8


def print_sparse(shapes: Sequence[Shape], scratch: Path) -> None:
    folder, random, programs = Path(mkdtemp(dir=scratch)), np.random.default_rng(0), {}
    for shape in shapes:
        dense = random.normal(size=(shape.m, shape.k)).astype(shape.dtype.numpy_name)
        is_kept = random.permutation(dense.size).reshape(dense.shape) % _SHARE == 0
        for kind, matrix in (("dense", dense), ("sparse", dense * is_kept)):
            np.save(folder / f"{kind}_{shape.name}.npy", matrix)
            programs[f"{kind}_{shape.name}"] = {
                "inputs": {"b": {"dtype": str(shape.dtype), "shape": [shape.k, shape.n]}},
                "constants": {"a": f"{kind}_{shape.name}.npy"},
                "steps": {"c": {"op": "matmul", "args": ["a", "b"]}},
                "outputs": ["c"],
            }
    (build,) = counted(folder, targets=["cortex-m4"], programs=programs)
    counts = {each.name: each.instructions for each in build.programs}
    rows = []
    for shape in shapes:
        full, sparse = counts[f"dense_{shape.name}"], counts[f"sparse_{shape.name}"]
        rows.append([shape, f"{full:,}", f"{sparse:,}", f"{sparse / full:.2f}"])
    header = ["M×N×K", "full A", "A one eighth full", "share"]
    print_table("Sparse constants on a Cortex-M4: instructions, not a time", header, rows)

"""What `optimize_for_size` saves on the small set."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.commands import build
from benchmarks.isas import IsaSetting
from benchmarks.markdown import print_table
from benchmarks.shapes import Shape


def print_sizes(shapes: Sequence[Shape], isas: Sequence[IsaSetting], scratch: Path) -> None:
    kernels = {shape.name: shape.keys for shape in shapes}
    rows = []
    for target in [*(isa.target for isa in isas), "aarch64-neon"]:
        default, small = (
            build(scratch, target, kernels=kernels, option_sets={"only": options}).manifest
            for options in ({}, {"optimize_for_size": True})
        )
        sizes = default.code_size_bytes, small.code_size_bytes
        rows.append([target, *(f"{size:,}" for size in sizes), f"{sizes[1] / sizes[0]:.2f}"])
    header = ["target", "default", "`optimize_for_size`", "ratio"]
    print_table("Small set: bytes of code", header, rows)

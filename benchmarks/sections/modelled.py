"""The cycles of inner loops on in-order cores, as llvm-mca models them. Nothing here is timed."""

import re
from collections.abc import Sequence
from pathlib import Path

from benchmarks.commands import Built, build, run
from benchmarks.markdown import print_table
from benchmarks.shapes import Shape
from orchestrator.binary.inspect import Inspector
from orchestrator.errors import OrchError

LLVM_MCA = "llvm-mca-19"
BASES = {
    "cortex-a53": "aarch64-neon",
    "cortex-a55": "aarch64-neon",
    "cortex-m4": "cortex-m4",
    "cortex-m7": "cortex-m4",
}
_ITERATIONS = 100
_MULTIPLY_ADDS = ("fmla", "vfma")


def print_modelled(shapes: Sequence[Shape], scratch: Path) -> None:
    rows = []
    for cpu in BASES:
        built = build_for(cpu, shapes, scratch)
        for shape in shapes:
            cycles = cycles_per_multiply_add(built, shape)
            rows.append([cpu, shape, built.kernel(shape.name).tile, f"{cycles:.2f}"])
    header = ["cpu", "M×N×K", "tile", "cycles per FMA"]
    print_table(f"Inner loops as {LLVM_MCA} models them, not a time", header, rows, text_columns=3)


def build_for(cpu: str, shapes: Sequence[Shape], scratch: Path) -> Built:
    target = {"name": "board", "base": BASES[cpu], "cpu": cpu}
    return build(scratch, target, kernels={shape.name: shape.keys for shape in shapes})


def cycles_per_multiply_add(built: Built, shape: Shape) -> float:
    loop, target = _main_loop(built, shape), built.manifest.target
    flags = (f"-mtriple={target.triple}", f"-mcpu={target.cpu}", f"-iterations={_ITERATIONS}")
    report = run(LLVM_MCA, *flags, source="\n".join(["top:", *loop, ""]))
    (cycles,) = re.findall(r"Total Cycles: +(\d+)", report)
    return int(cycles) / _ITERATIONS / _count_multiply_adds(loop)


def _main_loop(built: Built, shape: Shape) -> list[str]:
    """The first innermost loop that multiplies, which is the main tile's."""
    code = (built.folder / built.manifest.object_file).read_bytes()
    inspector = Inspector(code, built.manifest.target.triple)
    analysis = inspector.analyse(inspector.functions[built.kernel(shape.name).symbol])
    for loop in sorted(each for each in analysis.loops if each.is_innermost):
        lines = [line for block in sorted(loop.blocks) for line in analysis.blocks[block].lines]
        texts = [f"{ln.mnemonic} {'top' if ln.effect.branch else ln.operands}" for ln in lines]
        if _count_multiply_adds(texts):
            return texts
    raise OrchError(f"{shape} has no loop to model on {built.manifest.target.cpu}")


def _count_multiply_adds(instructions: Sequence[str]) -> int:
    return sum(each.startswith(_MULTIPLY_ADDS) for each in instructions)

"""What a transposed B, a fused epilogue, a run-time size and exact results cost."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.commands import build
from benchmarks.machine import InstructionSet
from benchmarks.markdown import print_table
from benchmarks.shapes import Shape, shape
from orchestrator.bench.native import Library, link_library
from orchestrator.bench.timer import Timer
from orchestrator.bench.workload import Workload
from orchestrator.kernels.spec import load_spec
from orchestrator.target import catalog

_EXACT: dict[str, object] = {"options": {"bit_exact": True}}
_FEATURES: list[tuple[str, Shape, dict[str, object]]] = [
    ("`trans_b`", shape("f32:64x64x64"), {"trans_b": True}),
    ("`bias` and `relu`", shape("f32:64x64x64"), {"bias": True, "activation": "relu"}),
    ("`m: runtime`", shape("f32:64x16x16"), {"m": "runtime"}),
    ("`bit_exact`", shape("f32:64x64x64"), _EXACT),
    ("`bit_exact`", shape("f32:1x12x64"), _EXACT),
    ("`bit_exact`", shape("f32:128x1x128"), _EXACT),
]


def print_features(isas: Sequence[InstructionSet], scratch: Path) -> None:
    rows = [
        [feature, product, isa.title, f"{plain:.1f}", f"{featured:.1f}", f"{featured / plain:.2f}"]
        for isa in isas
        for feature, product, keys in _FEATURES
        for plain, featured in [_measure(product, keys, isa, scratch)]
    ]
    header = ["feature", "M×N×K", "with", "plain, ns", "feature, ns", "ratio"]
    print_table("Time with a feature, over the plain kernel's", header, rows, text_columns=3)


def _measure(
    product: Shape, keys: dict[str, object], isa: InstructionSet, scratch: Path
) -> tuple[float, float]:
    kernels = {"plain": product.keys, "featured": product.keys | keys}
    built = build(scratch, isa.target, kernels=kernels)
    timer = Timer(catalog.load(isa.target), built.folder)
    library = Library(link_library(built.archive, built.folder / "orch.so"))
    calls, workloads = {}, {}
    for kernel in built.manifest.kernels:
        workload = workloads[kernel.name] = Workload(load_spec(kernel.spec), count=product.m)
        calls[kernel.name] = workload.kernel_call(timer, library, kernel.symbol)
        workload.check(timer, kernel.symbol, calls[kernel.name])
    times = timer.race(calls)
    return times["plain"], times["featured"]

"""What a transposed B, a fused epilogue, a run-time size and exact results cost."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.commands import build
from benchmarks.isas import IsaSetting
from benchmarks.markdown import print_table
from benchmarks.shapes import Shape
from orchestrator.bench.timer import Timer
from orchestrator.bench.workload import Workload
from orchestrator.kernels.spec import load_spec
from orchestrator.target import catalog

_RECIPE_KEYS: dict[str, dict[str, object]] = {
    "`trans_b`": {"trans_b": True},
    "`bias` and `relu`": {"bias": True, "activation": "relu"},
    "`m: runtime`": {"m": "runtime"},
    "`bit_exact`": {"options": {"bit_exact": True}},
}


def print_features(
    features: Mapping[str, Sequence[Shape]], isas: Sequence[IsaSetting], scratch: Path
) -> None:
    rows = []
    for isa in isas:
        for feature, products in features.items():
            for product in products:
                plain, featured = _measure(product, _RECIPE_KEYS[feature], isa, scratch)
                figures = [f"{plain:.1f}", f"{featured:.1f}", f"{featured / plain:.2f}"]
                rows.append([feature, product, isa.title, *figures])
    header = ["feature", "M×N×K", "with", "plain, ns", "feature, ns", "ratio"]
    print_table("Time with a feature, over the plain kernel's", header, rows, text_columns=3)


def _measure(
    product: Shape, keys: dict[str, object], isa: IsaSetting, scratch: Path
) -> tuple[float, float]:
    kernels = {"plain": product.keys, "featured": product.keys | keys}
    built = build(scratch, isa.target, kernels=kernels)
    timer = Timer(catalog.load(isa.target), built.folder)
    library = built.load()
    calls, workloads = {}, {}
    for kernel in built.manifest.kernels:
        workload = workloads[kernel.name] = Workload(load_spec(kernel.spec), count=product.m)
        calls[kernel.name] = workload.kernel_call(timer, library, kernel.symbol)
        workload.check(timer, kernel.symbol, calls[kernel.name])
    times = timer.best_times(calls)
    return times["plain"], times["featured"]

"""Small `reduce` kernels against the plain C loops, compiled by gcc."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.commands import build
from benchmarks.isas import IsaSetting
from benchmarks.markdown import print_table, summary
from benchmarks.peers import compile_peer
from orchestrator.bench.native import Library
from orchestrator.bench.plain import plain_functions
from orchestrator.bench.timer import Timer
from orchestrator.bench.workload import Workload
from orchestrator.kernels.reduce import Reduce
from orchestrator.target import catalog


def reductions(*texts: str) -> tuple[Reduce, ...]:
    """Each is written as in `f32 max 4x3x5 0,2`, with the reduced axes last."""
    return tuple(
        Reduce.model_validate(
            {
                "dtype": dtype,
                "fn": fn,
                "shape": [int(size) for size in shape.split("x")],
                "axes": [int(axis) for axis in axes.split(",")],
            }
        )
        for dtype, fn, shape, axes in map(str.split, texts)
    )


def print_reductions(specs: Sequence[Reduce], isas: Sequence[IsaSetting], scratch: Path) -> None:
    for isa in isas:
        rows, ratios = [], []
        for spec, (plan, ours, theirs) in zip(specs, _measure(specs, isa, scratch), strict=True):
            ratios.append(theirs / ours)
            kernel = f"{spec.dtype} {spec.fn} {'×'.join(map(str, spec.shape))}"
            axes = ", ".join(map(str, spec.reduced_axes))
            rows.append([kernel, axes, plan, f"{ours:.1f}", f"{theirs:.1f}", f"{ratios[-1]:.2f}"])
        rows += [[label, "", "", "", "", figure] for label, figure in summary(ratios)]
        header = ["kernel", "axes", "plan", "orch, ns", "plain C, ns", "× plain C"]
        print_table(f"Reductions, {isa.title}", header, rows, text_columns=3)


def _measure(
    specs: Sequence[Reduce], isa: IsaSetting, scratch: Path
) -> list[tuple[str, float, float]]:
    """The plan, orch's time and plain C's, for each kernel."""
    named = {f"r{number}": spec for number, spec in enumerate(specs)}
    kernels = {name: spec.model_dump(mode="json") for name, spec in named.items()}
    built = build(scratch, isa.target, kernels=kernels)
    plain = {name: plain_functions(name, spec) for name, spec in named.items()}
    # Integers wrap as in orch's kernels, and each function starts a cache line as theirs do.
    lines = ['#pragma GCC optimize "wrapv", "align-functions=64"']
    lines += [source for functions in plain.values() for source in functions.values()]
    theirs = Library(compile_peer("plain C", "\n".join(lines), isa, "c"))
    ours = built.load()
    timer = Timer(catalog.load(isa.target), built.folder)
    results = []
    for name, spec in named.items():
        kernel, workload, (symbol,) = built.kernel(name), Workload(spec), plain[name]
        calls = {
            "orch": workload.kernel_call(timer, ours, kernel.symbol),
            "plain C": theirs.call(symbol, *workload.pointers.values()),
        }
        for who, call in calls.items():
            workload.check(timer, f"{who} at {spec.formula()}", call)
        times = timer.best_times(calls)
        results.append((f"{kernel.strategy} {kernel.tile}", times["orch"], times["plain C"]))
    return results

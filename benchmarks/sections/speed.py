"""orch against the peers, shape by shape."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from os import cpu_count
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks import conda
from benchmarks.commands import Built, build
from benchmarks.isas import IsaSetting
from benchmarks.markdown import print_table
from benchmarks.peers import LIBXSMM, PEERS
from benchmarks.shapes import Shape
from orchestrator.bench.native import Library
from orchestrator.bench.timer import Timer
from orchestrator.bench.workload import Workload
from orchestrator.target import catalog

_TUNING_SECONDS_FOR_A_SHAPE = 10


@dataclass(frozen=True)
class Comparison:
    shape: Shape
    plan: str
    gflops: float
    peer_gflops: dict[str, float]
    """A peer that has no kernel for the shape is absent."""
    peak_gflops: float

    @property
    def ratio(self) -> float:
        """The fastest peer's time over orch's."""
        return self.gflops / max(self.peer_gflops.values())

    @property
    def libxsmm_ratio(self) -> float | None:
        theirs = self.peer_gflops.get(LIBXSMM.name)
        return self.gflops / theirs if theirs else None


class ShapeSet(NamedTuple):
    title: str
    shapes: Sequence[Shape]
    is_tuned: bool = False


def compare(shape_set: ShapeSet, isa: IsaSetting, scratch: Path) -> list[Comparison]:
    shapes = shape_set.shapes
    seconds = _TUNING_SECONDS_FOR_A_SHAPE * len(shapes) if shape_set.is_tuned else 0
    kernels = {shape.name: shape.keys for shape in shapes}
    built = build(scratch, isa.target, tuning_seconds=seconds, kernels=kernels)
    with ThreadPoolExecutor(cpu_count()) as pool:
        compiled = {peer.name: pool.submit(peer.compile, shapes, isa) for peer in PEERS}
    paths = {name: future.result() for name, future in compiled.items()}
    return conda.call_with_peers(isa, partial(_measure, shapes, built, paths))


def _measure(shapes: Sequence[Shape], built: Built, paths: Mapping[str, Path]) -> list[Comparison]:
    timer = Timer(catalog.load(built.manifest.target.name), built.folder)
    ours = built.load()
    theirs = {name: Library(path) for name, path in paths.items()}
    results = []
    for shape in shapes:
        workload = Workload(shape.spec)
        pointers = list(workload.pointers.values())
        calls = {("orch", 0): ours.call(built.kernel(shape.name).symbol, *pointers)}
        for peer in PEERS:
            forms = peer.calls(theirs[peer.name], shape, pointers)
            calls |= {(peer.name, index): call for index, call in enumerate(forms)}
        for (name, _), call in calls.items():
            workload.check(timer, f"{name} at {shape}", call)
        times, peak = timer.best_times_and_peak(calls, shape.dtype)
        # A peer may have several calls. Its fastest comes last, and so overwrites the others.
        slowest_first = sorted(times.items(), key=lambda entry: -entry[1])
        gflops = {name: shape.flops / time for (name, _), time in slowest_first}
        results.append(Comparison(shape, _plan(built, shape), gflops.pop("orch"), gflops, peak))
    return results


def _plan(built: Built, shape: Shape) -> str:
    kernel = built.kernel(shape.name)
    return f"{kernel.strategy} {kernel.tile}" + (", tuned" if kernel.tuned else "")


def print_results(title: str, results: Sequence[Comparison]) -> None:
    names = [peer.name for peer in PEERS]
    rows = [
        [
            *(result.shape, result.plan, f"{result.gflops:.1f}"),
            *(_figure(result.peer_gflops.get(name), ".1f") for name in names),
            *(f"{result.ratio:.2f}", _figure(result.libxsmm_ratio, ".2f")),
            f"{result.gflops / result.peak_gflops:.0%}",
        ]
        for result in results
    ]
    ratios = [result.ratio for result in results]
    libxsmm_ratios = [result.libxsmm_ratio for result in results if result.libxsmm_ratio]
    shares = [result.gflops / result.peak_gflops for result in results]
    for label, summarise in (("geometric mean", geometric_mean), ("minimum", min)):
        libxsmm = _figure(summarise(libxsmm_ratios) if libxsmm_ratios else None, ".2f")
        figures = [f"{summarise(ratios):.2f}", libxsmm, f"{summarise(shares):.0%}"]
        rows.append([f"**{label}**", *[""] * (len(names) + 2), *figures])
    by_peak = sorted(results, key=lambda result: result.peak_gflops)
    peaks = {result.shape.dtype: result.peak_gflops for result in by_peak}
    peak = ", ".join(f"{gflops:.0f} in {dtype}" for dtype, gflops in sorted(peaks.items()))
    header = ["M×N×K", "plan", "orch", *names, "× fastest", "× LIBXSMM", "of peak"]
    print_table(f"{title}: GFLOP/s (FMA peak up to {peak})", header, rows, text_columns=2)


def _figure(value: float | None, form: str) -> str:
    return "none" if value is None else format(value, form)

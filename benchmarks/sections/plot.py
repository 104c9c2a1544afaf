"""The speed ratios as a picture for the docs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from benchmarks.sections.speed import Comparison


def write_plot(path: Path, results: Mapping[str, Sequence[Comparison]]) -> None:
    """One row for each shape, and in it one bar for each instruction set."""
    shapes = [str(result.shape) for result in next(iter(results.values()))]
    height = 0.8 / len(results)
    # Text stays text, which keeps the file small; the salt and no date make it repeatable.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "orch"}):
        figure = Figure(figsize=(7, 1.2 + 0.22 * len(shapes)), layout="constrained")
        axes = figure.subplots()
        for index, (title, series) in enumerate(results.items()):
            rows = [row - 0.4 + (index + 0.5) * height for row in range(len(shapes))]
            axes.barh(rows, [result.ratio - 1 for result in series], height, left=1, label=title)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_yticks(range(len(shapes)), shapes, fontsize=8)
        axes.set_ylim(len(shapes) - 0.5, -0.5)
        axes.set_xlabel("the fastest peer's time over orch's (right of 1, orch is faster)")
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(loc="outside upper right", ncols=len(results), frameon=False)
        figure.savefig(path, format="svg", metadata={"Date": None})

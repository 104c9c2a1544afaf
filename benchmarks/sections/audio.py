"""Neural Amp Modeler's models as streams, with their weights loaded at run time."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

import numpy as np

from benchmarks import nam_writer
from benchmarks.commands import build_recipe, note
from benchmarks.isas import IsaSetting
from benchmarks.markdown import print_table
from orchestrator.bench.native import Library, NativeCall
from orchestrator.bench.timer import Timer
from orchestrator.bench.workload import ProgramWorkload
from orchestrator.errors import OrchError
from orchestrator.fields import Mistake
from orchestrator.program.graph import Graph
from orchestrator.program.importers.nam import importer
from orchestrator.program.importers.nam.original import Original
from orchestrator.program.stream.timing import Timeline
from orchestrator.recipe.load import load_recipes
from orchestrator.target import catalog

_BLOCK, _SMALL_BLOCK = 64, 16
_AGREEMENT = 1e-4
_CHECKED_BLOCKS, _SILENT_BLOCKS = 4, 1500
_SINGLE_CALLS, _REPEATS = 200, 15


class AudioStandIns(NamedTuple):
    a2_channels: tuple[int, ...]
    """Of each submodel."""
    a2_layers: tuple[tuple[int, int], ...]
    """The taps and the dilation of each."""
    a1_channels: tuple[int, int]
    a1_layers: int
    lstm_size: int

    def write(self, folder: Path) -> Iterator[Path]:
        taps, dilations = map(list, zip(*self.a2_layers, strict=True))
        head = {"out_channels": 1, "kernel_size": 16, "bias": True}
        arrays = (
            nam_writer.a2_array(channels, dilations, kernel_sizes=taps, head=head)
            for channels in self.a2_channels
        )
        (wide, narrow), octave = self.a1_channels, [2**layer for layer in range(self.a1_layers)]
        models = {
            "A2": nam_writer.container(*map(nam_writer.wavenet, arrays)),
            "A1": nam_writer.wavenet(
                nam_writer.a1_array(wide, octave, head_size=narrow, head_bias=False),
                nam_writer.a1_array(narrow, octave, input_size=wide),
            ),
            "LSTM": nam_writer.lstm(self.lstm_size),
        }
        for name, model in models.items():
            (path := folder / f"stand-in {name}.nam").write_text(json.dumps(model), "utf-8")
            yield path


def nam_files(paths: Sequence[Path]) -> list[Path]:
    found = (each for path in paths for each in (path, *sorted(path.rglob("*"))))
    return [each for each in found if each.suffix == ".nam"]


def print_audio(
    paths: Sequence[Path], stand_ins: AudioStandIns, isas: Sequence[IsaSetting], scratch: Path
) -> None:
    if not (files := nam_files(paths)):
        print("These are stand-ins: NAM's architectures with seeded weights. --models takes files.")
        files = list(stand_ins.write(Path(mkdtemp(dir=scratch))))
    header = ["model", "weights", "ns a frame", "of peak", "blocks of 16", "blocks of 1"]
    header += ["slowest call", "silence"]
    for isa in isas:
        rows = [
            [title, *_row(program, isa, Path(mkdtemp(dir=scratch)))]
            for path in files
            for title, program in _programs(path)
        ]
        title = f"Audio, {isa.title}: blocks of {_BLOCK}, and other times over theirs"
        print_table(title, header, rows, text_columns=1)


def _programs(path: Path) -> Iterator[tuple[str, dict[str, object]]]:
    program: dict[str, object] = {"nam": str(path.absolute()), "weights": "runtime"}
    try:
        count = importer.read(path).submodel_count
    except Mistake as mistake:
        raise OrchError(f"{path}: {mistake}") from None
    note(f"building {path.name}")
    if not count:
        yield path.name, program
    for number in range(count):
        yield f"{path.name}, submodel {number}", program | {"submodel": number}


def _row(program: dict[str, object], isa: IsaSetting, folder: Path) -> list[str]:
    (path := folder / "bench.yaml").write_text(json.dumps({"programs": {"amp": program}}), "utf-8")
    graph, target = load_recipes([path])[0].programs[0].graph, catalog.load(isa.target)
    built = build_recipe(path, folder, "--no-verify", "--target", isa.target)
    library, timer = built.load(), Timer(target, folder)
    workload = ProgramWorkload(built.manifest.programs[0], _BLOCK, flat := graph.joined_weights())
    calls = {
        size: workload.call(library, target, folder, size) for size in (_BLOCK, _SMALL_BLOCK, 1)
    }
    _check(graph, workload, timer, calls[_BLOCK])

    times, peak = timer.best_times_and_peak(calls, graph.dtype)
    frame = times[_BLOCK] / _BLOCK
    return [
        f"{flat.size:,}",
        f"{frame:,.1f}",
        f"{2 * flat.size / frame / peak:.1%}",
        *(f"{times[size] / size / frame:.2f}" for size in (_SMALL_BLOCK, 1)),
        f"{_slowest_over_median(workload, library, timer, calls[_BLOCK]):.2f}",
        f"{_silence_over_sound(workload, timer, calls[_BLOCK]):.2f}",
    ]


def _check(graph: Graph, workload: ProgramWorkload, timer: Timer, call: NativeCall) -> None:
    assert graph.model
    block, result = workload.tensors
    for _ in range(_CHECKED_BLOCKS):
        timer.run(call)
    signal = np.concatenate([np.zeros(Timeline(graph).lead), *[block] * _CHECKED_BLOCKS])
    expected = Original(graph.model).evaluate({"input": signal})["output"][-_BLOCK:]
    if not np.allclose(result, expected, _AGREEMENT, _AGREEMENT):
        raise OrchError("a model is not timed, because its results are wrong")


def _slowest_over_median(
    workload: ProgramWorkload, library: Library, timer: Timer, call: NativeCall
) -> float:
    """Each call after a reset gets its best time of several, which leaves out the machine's noise
    but not what the rings do at that point."""
    repeats = []
    for _ in range(_REPEATS):
        workload.prepare(library)
        repeats.append([timer.run(call) for _ in range(_SINGLE_CALLS)])
    best = np.min(repeats, 0)
    return float(best.max() / np.median(best))


def _silence_over_sound(workload: ProgramWorkload, timer: Timer, call: NativeCall) -> float:
    block, best = workload.tensors[0], {True: np.inf, False: np.inf}
    sound = block.copy()
    for is_silent in (False, True) * 3:
        block[...] = 0 if is_silent else sound
        timer.run(call, _SILENT_BLOCKS)
        best[is_silent] = min(best[is_silent], timer.best_times({"call": call})["call"])
    return best[True] / best[False]

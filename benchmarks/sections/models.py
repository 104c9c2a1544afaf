"""Whole models against their makers' runtimes: LiteRT for TFLite, and ONNX Runtime for ONNX."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean
from tempfile import mkdtemp
from typing import NamedTuple

import numpy as np

from benchmarks import conda
from benchmarks.commands import Built, build_recipe, note
from benchmarks.isas import IsaSetting
from benchmarks.markdown import print_table
from benchmarks.sections.audio import nam_files
from benchmarks.sections.onnx_runtime import open_session
from benchmarks.sections.stand_ins import StandIns
from orchestrator.bench.native import Library, link_library
from orchestrator.bench.timer import Timer
from orchestrator.bench.workload import ProgramWorkload
from orchestrator.errors import OrchError
from orchestrator.manifest import ProgramRecord
from orchestrator.program.graph import ModelFile
from orchestrator.recipe.load import load_recipes
from orchestrator.recipe.request import SUFFIXES
from orchestrator.reference.kernels import Array
from orchestrator.source.problems import SourceError
from orchestrator.target import catalog

_PEERS = {"tflite": "LiteRT", "onnx": "ONNX Runtime"}
_AGREEMENT = 1e-3
"""Of an output's largest element. This catches a wrong benchmark; `orch verify` judges the code."""
_PEERS_NOISE = 2.0**-22
"""ONNX Runtime's sigmoid is 0.5 plus a polynomial, so its tiny results are only rounding error."""


class _Subject(NamedTuple):
    title: str
    model: ModelFile
    is_convolutional: bool
    built: Built
    record: ProgramRecord


class _Times(NamedTuple):
    """Nanoseconds a call."""

    orch: float
    peer: float
    overhead: float = 0
    """What has been taken off the peer's time."""


class _Skip(NamedTuple):
    reason: str


def print_models(
    paths: Sequence[Path], stand_ins: StandIns, isa: IsaSetting, scratch: Path
) -> None:
    files = list(_files(paths) if paths else stand_ins.write(Path(mkdtemp(dir=scratch))))
    timed: list[tuple[_Subject, _Times]] = []
    skipped = []
    for path in files:
        note(f"building {path.name}")
        subjects = _build(path, isa, Path(mkdtemp(dir=scratch)))
        if isinstance(subjects, _Skip):
            skipped.append((path.name, subjects.reason))
            continue
        for subject in subjects:
            times = _time(subject, isa, Path(mkdtemp(dir=scratch)))
            if isinstance(times, _Skip):
                skipped.append((subject.title, times.reason))
            else:
                timed.append((subject, times))
    if not paths:
        print(
            "These are stand-ins: public architectures with seeded weights. --models takes files."
        )
    if timed:
        _print_times(timed, isa)
    if skipped:
        print("Skipped:\n", *(f"- {title}: {reason}" for title, reason in skipped), "", sep="\n")


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    suffixes = (*(f".{key}" for key in _PEERS), *SUFFIXES)
    for path in paths:
        found = [each for each in sorted(path.rglob("*")) if each.suffix in suffixes]
        if not found and nam_files([path]):
            continue  # Those are for the section audio.
        if path.is_dir() and not found:
            raise OrchError(f"{path} holds no file that ends in {', '.join(suffixes)}")
        yield from found or [path]


def _build(path: Path, isa: IsaSetting, folder: Path) -> list[_Subject] | _Skip:
    """`path` is a model, or a recipe whose programs are."""
    is_recipe, recipe_path = path.suffix in SUFFIXES, path
    if not is_recipe:
        program = {"tflite" if path.suffix == ".tflite" else "onnx": str(path.absolute())}
        recipe_path = folder / "bench.yaml"
        recipe_path.write_text(json.dumps({"programs": {"net": program}}), "utf-8")
    try:
        (recipe,) = load_recipes([recipe_path])
    except SourceError as error:
        return _Skip("; ".join(problem.message for problem in error.problems))
    # The peers keep no state, and take no weights.
    plain = (each for each in recipe.programs if each.memories == ["scratch"])
    models = {each.name: each.graph for each in plain if each.graph.model}
    if not models:
        return _Skip(
            "none of its programs is an ONNX or a TFLite model with baked weights and no state"
        )
    chosen = "--target", isa.target, "--option-set", next(iter(recipe.option_sets))
    built = build_recipe(recipe_path, folder, "--no-verify", *chosen)
    return [
        _Subject(
            f"{path.name}: {record.name}" if is_recipe else path.name,
            graph.model,
            any(step.op.name in ("conv", "conv_transpose") for step in graph.steps),
            built,
            record,
        )
        for record in built.manifest.programs
        if (graph := models.get(record.name)) and graph.model
    ]


def _time(subject: _Subject, isa: IsaSetting, folder: Path) -> _Times | _Skip:
    if subject.model.format == "tflite":
        return _against_litert(subject, isa, folder)
    return conda.call_with_peers(isa, partial(_against_onnx_runtime, subject, isa, folder))


class _Ours:
    """orch's side: its buffers, by the model's names, and its call, which has run once."""

    def __init__(self, subject: _Subject, isa: IsaSetting, folder: Path) -> None:
        self._subject, target = subject, catalog.load(isa.target)
        self._workload = workload = ProgramWorkload(subject.record)
        names = [port.name for port in subject.record.arguments]
        self.inputs = dict(zip(names, workload.tensors, strict=False)) | {**subject.model.constants}
        self.outputs = dict(zip(subject.model.outputs, workload.tensors[len(names) :], strict=True))
        library = Library(link_library(subject.built.archive, folder / "orch.so"))
        self.timer, self.call = Timer(target, folder), workload.call(library, target, folder)
        self.timer.run(self.call)

    def check(self, theirs: Mapping[str, Array]) -> None:
        for name, ours in self.outputs.items():
            size = np.abs(theirs[name]).max()
            margin = max(_AGREEMENT * size, _PEERS_NOISE) if ours.dtype.kind == "f" else 0
            if not np.allclose(ours, theirs[name], rtol=0, atol=margin):
                peer = _PEERS[self._subject.model.format]
                raise OrchError(f"orch and {peer} disagree on {name} of {self._subject.title}")


def _against_litert(subject: _Subject, isa: IsaSetting, folder: Path) -> _Times | _Skip:
    # Imported here, since the other sections run without LiteRT.
    from benchmarks.sections import litert

    ours, idle = _Ours(subject, isa, folder), litert.idle()
    try:
        theirs = litert.LiteRt(subject.model.content, ours.inputs)
    except (RuntimeError, ValueError) as error:
        return _Skip(f"LiteRT: {' '.join(str(error).split())}")
    ours.check(theirs.outputs)
    times = ours.timer.best_times({"orch": ours.call, "peer": theirs.call, "idle": idle.call})
    if times["peer"] <= times["idle"]:
        return _Skip("it is too small to be timed from Python")
    return _Times(times["orch"], times["peer"] - times["idle"], times["idle"])


def _against_onnx_runtime(subject: _Subject, isa: IsaSetting, folder: Path) -> _Times | _Skip:
    ours = _Ours(subject, isa, folder)
    (path := folder / "model.onnx").write_bytes(subject.model.content)
    outputs = {name: np.zeros_like(array) for name, array in ours.outputs.items()}
    try:
        theirs = open_session(path, ours.inputs, outputs, isa)
    except OrchError as error:
        return _Skip(" ".join(str(error).split()))
    ours.check(outputs)
    return _Times(**ours.timer.best_times({"orch": ours.call, "peer": theirs}))


def _print_times(timed: Sequence[tuple[_Subject, _Times]], isa: IsaSetting) -> None:
    print(f"orch uses {isa.title}; the peers always use the widest vectors that the CPU has.")
    if overheads := [times.overhead for _, times in timed if times.overhead]:
        print(
            f"LiteRT {version('ai-edge-litert')} runs with XNNPACK, and is called from Python. The "
            f"time of such a call to a trivial model, {min(overheads) / 1000:.1f} µs, is taken off."
        )
    if any(subject.model.format == "onnx" for subject, _ in timed):
        number = conda.versions(conda.prefix())["onnxruntime-cpp"]
        print(f"ONNX Runtime {number} is called through its C API.")
    print()
    rows = [
        [
            subject.title,
            _PEERS[subject.model.format],
            "yes" if subject.is_convolutional else "no",
            *(f"{each / 1000:,.1f}" for each in (times.orch, times.peer)),
            f"{times.peer / times.orch:.2f}",
        ]
        for subject, times in timed
    ]
    if ratios := [times.peer / times.orch for subject, times in timed if subject.is_convolutional]:
        for title, figure in (("geometric mean", geometric_mean(ratios)), ("minimum", min(ratios))):
            rows.append([f"**{title}**", "", "yes", "", "", f"{figure:.2f}"])
    header = ["model", "peer", "convolutional", "orch", "peer's time", "× peer"]
    print_table("Whole models, one thread: µs a call", header, rows, text_columns=3)

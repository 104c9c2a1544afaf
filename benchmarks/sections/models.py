"""Whole models against their makers' runtimes: LiteRT for TFLite, and ONNX Runtime for ONNX."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

import numpy as np

from benchmarks import conda
from benchmarks.isas import IsaSetting, with_dot_products
from benchmarks.markdown import print_table, summary
from benchmarks.sections.model_files import Skip, Subject, build_models, print_skipped
from benchmarks.sections.onnx_runtime import open_session
from orchestrator.bench.native import Library, link_library
from orchestrator.bench.timer import Timer
from orchestrator.bench.workload import ProgramWorkload
from orchestrator.errors import OrchError
from orchestrator.program.model import Program
from orchestrator.reference.kernels import Array
from orchestrator.target import catalog

_PEERS = {"tflite": "LiteRT", "onnx": "ONNX Runtime"}
_AGREEMENT = 1e-3
"""Of an output's largest element. This catches a wrong benchmark; `orch verify` judges the code."""
_PEERS_NOISE = 2.0**-22
"""ONNX Runtime's sigmoid is 0.5 plus a polynomial, so its tiny results are only rounding error."""


class _Times(NamedTuple):
    """Nanoseconds a call."""

    orch: float
    peer: float
    difference: float
    """The largest between their outputs."""
    overhead: float = 0
    """What has been taken off the peer's time."""

    @property
    def ratio(self) -> float:
        return self.peer / self.orch

    @property
    def cells(self) -> list[str]:
        return [*(f"{each / 1000:,.1f}" for each in (self.orch, self.peer)), f"{self.ratio:.2f}"]


def print_models(files: Sequence[Path], isa: IsaSetting, scratch: Path) -> None:
    timed = _timed(files, lambda each: not each.graph.multiplies_i8, isa, scratch)
    if not timed:
        return
    _print_method(timed, isa)
    rows, ratios = [], []
    for subject, times in timed:
        is_convolutional = any(
            step.op.name in ("conv", "conv_transpose") for step in subject.graph.steps
        )
        ratios += [times.ratio] * is_convolutional
        kind = "yes" if is_convolutional else "no"
        rows.append([subject.title, _PEERS[subject.model.format], kind, *times.cells])
    rows += [[title, "", "yes", "", "", figure] for title, figure in summary(ratios)]
    header = ["model", "peer", "convolutional", "orch", "peer's time", "× peer"]
    print_table("Whole models, one thread: µs a call", header, rows, text_columns=3)


def print_quantized_models(files: Sequence[Path], isa: IsaSetting, scratch: Path) -> None:
    """The peers round in ways of their own. So these builds are verified, which is exact."""
    isa = with_dot_products(isa)
    timed = _timed(files, lambda each: each.graph.multiplies_i8, isa, scratch, "--require-verified")
    if not timed:
        return
    _print_method(timed, isa)
    rows = [
        [subject.title, _PEERS[subject.model.format], *times.cells, f"{times.difference:.3g}"]
        for subject, times in timed
    ]
    ratios = [times.ratio for _, times in timed]
    rows += [[title, "", "", "", figure, ""] for title, figure in summary(ratios)]
    header = ["model", "peer", "orch", "peer's time", "× peer", "largest difference"]
    print_table("Quantised models, one thread: µs a call", header, rows, text_columns=2)


def _timed(
    files: Sequence[Path],
    is_wanted: Callable[[Program], bool],
    isa: IsaSetting,
    scratch: Path,
    verification: str = "--no-verify",
) -> list[tuple[Subject, _Times]]:
    timed, skipped = [], []
    for path in files:
        for each in build_models(path, is_wanted, isa.target, scratch, verification):
            if isinstance(each, Skip):
                skipped.append(each)
            elif isinstance(times := _time(each, isa, Path(mkdtemp(dir=scratch))), Skip):
                skipped.append(times)
            else:
                timed.append((each, times))
    print_skipped(skipped)
    return timed


def _time(subject: Subject, isa: IsaSetting, folder: Path) -> _Times | Skip:
    if len(subject.record.memories) > 1:
        return Skip(subject.title, "only a model with baked weights and no state is timed")
    if subject.model.format == "tflite":
        return _against_litert(subject, isa, folder)
    return conda.call_with_peers(isa, partial(_against_onnx_runtime, subject, isa, folder))


class _Ours:
    """orch's side: its buffers, by the model's names, and its call, which has run once."""

    def __init__(self, subject: Subject, isa: IsaSetting, folder: Path) -> None:
        self._subject, target = subject, catalog.load(isa.target)
        self._workload = workload = ProgramWorkload(subject.record)
        names = [port.name for port in subject.record.arguments]
        self.inputs = dict(zip(names, workload.tensors, strict=False)) | {**subject.model.constants}
        self.outputs = dict(zip(subject.model.outputs, workload.tensors[len(names) :], strict=True))
        library = Library(link_library(subject.built.archive, folder / "orch.so"))
        self.timer, self.call = Timer(target, folder), workload.call(library, target, folder)
        self.timer.run(self.call)

    def compare(self, theirs: Mapping[str, Array]) -> float:
        """Returns the largest difference. Only a quantised model may have a large one."""
        largest = 0.0
        for name, ours in self.outputs.items():
            difference = float(np.abs(ours.astype(float) - theirs[name]).max())
            largest = max(largest, difference)
            if self._subject.graph.multiplies_i8:
                continue
            size = np.abs(theirs[name]).max()
            margin = max(_AGREEMENT * size, _PEERS_NOISE) if ours.dtype.kind == "f" else 0
            if not np.allclose(ours, theirs[name], rtol=0, atol=margin):
                peer = _PEERS[self._subject.model.format]
                raise OrchError(f"orch and {peer} disagree on {name} of {self._subject.title}")
        return largest


def _against_litert(subject: Subject, isa: IsaSetting, folder: Path) -> _Times | Skip:
    # Imported here, since the other sections run without LiteRT.
    from benchmarks.sections import litert

    ours, idle = _Ours(subject, isa, folder), litert.idle()
    try:
        theirs = litert.LiteRt(subject.model.content, ours.inputs)
    except (RuntimeError, ValueError) as error:
        return Skip(subject.title, f"LiteRT: {' '.join(str(error).split())}")
    difference = ours.compare(theirs.outputs)
    times = ours.timer.best_times({"orch": ours.call, "peer": theirs.call, "idle": idle.call})
    if times["peer"] <= times["idle"]:
        return Skip(subject.title, "it is too small to be timed from Python")
    return _Times(times["orch"], times["peer"] - times["idle"], difference, times["idle"])


def _against_onnx_runtime(subject: Subject, isa: IsaSetting, folder: Path) -> _Times | Skip:
    ours = _Ours(subject, isa, folder)
    (path := folder / "model.onnx").write_bytes(subject.model.content)
    outputs = {name: np.zeros_like(array) for name, array in ours.outputs.items()}
    try:
        theirs = open_session(path, ours.inputs, outputs, isa)
    except OrchError as error:
        return Skip(subject.title, " ".join(str(error).split()))
    difference = ours.compare(outputs)
    return _Times(
        **ours.timer.best_times({"orch": ours.call, "peer": theirs}), difference=difference
    )


def _print_method(timed: Sequence[tuple[Subject, _Times]], isa: IsaSetting) -> None:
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

"""One inference of each quantised model on a Cortex-M: its instructions, its code and its RAM."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.markdown import print_table, summary
from benchmarks.sections.model_files import Skip, Subject, build_models, print_skipped
from orchestrator.manifest import ProgramRecord
from orchestrator.target import catalog
from orchestrator.verify.counting.calls import count_calls
from orchestrator.verify.counting.counters import counter_for
from orchestrator.verify.counting.tally import CallCount

TARGETS = ("cortex-m0plus", "cortex-m4", "cortex-m55")


class _Baseline(NamedTuple):
    """Stated, and not measured here; docs/performance.md says how it was."""

    instructions: tuple[int, int, int]
    """CMSIS-NN's, on each of TARGETS."""
    arena: int
    """TFLite Micro's, in bytes. It holds the input and the output."""


# MLPerf Tiny's models, by the names of their files.
_BASELINES = {
    "ad01_int8.tflite": _Baseline((1_758_320, 570_440, 60_593), 3_984),
    "kws_ref_model.tflite": _Baseline((24_927_520, 7_415_760, 1_693_093), 24_272),
    "pretrainedResnet_quant.tflite": _Baseline((97_575_880, 28_614_520, 4_417_406), 55_984),
    "vww_96_int8.tflite": _Baseline((74_275_960, 23_420_480, 6_025_031), 103_680),
    "str_ww_ref_model.tflite": _Baseline((9_317_840, 2_134_880, 384_562), 16_640),
}


def print_microcontrollers(
    files: Sequence[Path], targets: Sequence[str], by_layer: bool, scratch: Path
) -> None:
    skipped = []
    for target in targets:
        counter, counted = counter_for(catalog.load(target)), []
        for each in _verified(files, target, scratch):
            if isinstance(each, Skip):
                skipped.append(each)
                continue
            count = count_calls(each.built.folder, each.built.manifest, counter, {})
            counted.append((each, count[each.record.name]))
            if by_layer:
                print_layers(f"{each.title} on {target}", each.record, count[each.record.name])
        if counted:
            _print_counts(target, counted)
    print_skipped(skipped)


def _verified(files: Sequence[Path], target: str, scratch: Path) -> Iterator[Subject | Skip]:
    for path in files:
        yield from build_models(
            path, lambda each: each.graph.multiplies_i8, target, scratch, "--require-verified"
        )


def _ram(record: ProgramRecord) -> int:
    ports = sum(port.size_bytes for port in (*record.arguments, *record.results))
    return ports + sum(memory.size for memory in record.memories)


def _print_counts(target: str, counted: Sequence[tuple[Subject, CallCount]]) -> None:
    rows, ratios = [], []
    for subject, count in counted:
        record, theirs, ratio, arena = subject.record, "", "", ""
        if baseline := _BASELINES.get(subject.title):
            instructions = baseline.instructions[TARGETS.index(target)]
            ratios.append(instructions / count.instructions)
            theirs, ratio, arena = f"{instructions:,}", f"{ratios[-1]:.2f}", f"{baseline.arena:,}"
        sizes = record.code_size_bytes, record.constant_bytes, record.stack_bytes, _ram(record)
        ours = f"{count.instructions:,}"
        rows.append([subject.title, ours, theirs, ratio, *(f"{n:,}" for n in sizes), arena])
    rows += [[title, "", "", figure, *[""] * 5] for title, figure in summary(ratios)]
    header = ["model", "orch", "CMSIS-NN", "× CMSIS-NN", "code", "constants", "stack", "RAM"]
    title = f"Quantised models on {target}: instructions of one inference, and bytes"
    print_table(title, [*header, "TFLite Micro's arena"], rows)


def print_layers(title: str, record: ProgramRecord, count: CallCount) -> None:
    """Layers with the same shapes share a function, and so a row."""
    rows = []
    for symbol in (*record.steps_by_function, record.symbol):
        instructions = count.instructions_by_function.get(symbol, 0)
        steps = record.steps_by_function.get(symbol, [])
        named = " … ".join(dict.fromkeys(steps[:1] + steps[-1:]))
        share = f"{instructions / count.instructions:.1%}"
        rows.append([symbol.rpartition(".")[2], named, f"{instructions:,}", share])
    print_table(title, ["function", "steps", "instructions", "share"], rows, text_columns=2)

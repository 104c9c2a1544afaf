"""Measures orch's kernels and programs, and prints Markdown tables."""

import argparse
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from benchmarks import conda
from benchmarks.commands import run
from benchmarks.isas import ISA_SETTINGS, IsaSetting
from benchmarks.sections import speed
from benchmarks.sections.audio import print_audio
from benchmarks.sections.control import print_control
from benchmarks.sections.count import print_count
from benchmarks.sections.features import print_features
from benchmarks.sections.microcontrollers import TARGETS, print_microcontrollers
from benchmarks.sections.model_files import model_files
from benchmarks.sections.modelled import print_modelled
from benchmarks.sections.models import print_models, print_quantized_models
from benchmarks.sections.networks import print_networks
from benchmarks.sections.onnx_runtime import print_onnx
from benchmarks.sections.reductions import print_reductions
from benchmarks.sections.scaling import print_depth_scaling, print_scaling
from benchmarks.sections.size import print_sizes
from benchmarks.sections.sparse import print_sparse
from benchmarks.sections.speed import ShapeSet
from benchmarks.shapes import shape
from benchmarks.suites import SUITES
from orchestrator.errors import OrchError
from orchestrator.target import catalog
from orchestrator.tuning.file import cpu_name
from orchestrator.verify.runners.native import runs_natively

SECTIONS = (
    *("small", "large", "ragged", "reductions", "networks", "onnx", "models", "int8", "audio"),
    *("control", "sparse", "size", "features", "count", "microcontrollers", "modelled", "scaling"),
)
MODELS_VARIABLE = "ORCH_BENCH_MODELS"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)}; default: all")
    add("--shape", action="append", type=shape, metavar="f32:MxNxK", help="compare this shape")
    add(
        "--models",
        action="append",
        type=Path,
        metavar="PATH",
        help="a model, a recipe or a folder of them, for models, int8, microcontrollers and "
        f"audio; default: ${MODELS_VARIABLE}, or else stand-ins",
    )
    add("--isa", action="append", choices=ISA_SETTINGS, help="default: all")
    add("--target", action="append", choices=TARGETS, help="for microcontrollers; default: all")
    add("--layers", action="store_true", help="for microcontrollers, count each layer too")
    add("--plot", type=Path, metavar="FILE", help="draw the ratios to the fastest peer, as SVG")
    add("--suite", choices=SUITES, default="full", help="tiny only shows that the sections work")
    arguments = parser.parse_intermixed_args()
    suite = SUITES[arguments.suite]
    if unknown := [name for name in arguments.sections if name not in SECTIONS]:
        parser.error(f"no section {unknown[0]!r}; choose from {', '.join(SECTIONS)}")
    if not arguments.sections and not arguments.shape:
        arguments.sections = SECTIONS
    listed = os.environ.get(MODELS_VARIABLE, "").split(os.pathsep)
    arguments.models = arguments.models or [Path(each) for each in listed if each]
    if missing := [path for path in arguments.models if not path.exists()]:
        parser.error(f"there is no model or folder {missing[0]}")
    sets = {
        "small": ShapeSet("Small set", suite.small),
        "large": ShapeSet("Large set", suite.large),
        "ragged": ShapeSet("Ragged set, tuned", suite.ragged, is_tuned=True),
    }
    arguments.sets = [each for name, each in sets.items() if name in arguments.sections]
    if arguments.shape:
        arguments.sets.append(ShapeSet("Chosen shapes", tuple(dict.fromkeys(arguments.shape))))
    if arguments.plot and not arguments.sets:
        parser.error("--plot needs small, large, ragged or --shape")
    if arguments.plot and not arguments.plot.parent.is_dir():
        parser.error(f"--plot: there is no folder {arguments.plot.parent}")
    return arguments


def print_speeds(
    sets: Sequence[ShapeSet], isas: Sequence[IsaSetting], scratch: Path
) -> dict[str, list[speed.Comparison]]:
    versions = conda.versions(conda.prefix())
    packages = ", ".join(f"{name} {versions[name]}" for name in conda.PEERS)
    print(f"Peers: {packages}, gcc {run('gcc', '-dumpfullversion').strip()}.\n", flush=True)
    by_isa: dict[str, list[speed.Comparison]] = {isa.title: [] for isa in isas}
    for shape_set in sets:
        for isa in isas:
            results = speed.compare(shape_set, isa, scratch)
            speed.print_results(f"{shape_set.title}, {isa.title}", results)
            by_isa[isa.title] += results
    return by_isa


def widest(isas: Sequence[IsaSetting]) -> IsaSetting:
    return max(isas, key=lambda isa: catalog.load(isa.target).facts.register_bytes)


def run_sections(arguments: argparse.Namespace, scratch: Path) -> None:
    suite = SUITES[arguments.suite]
    isas = [ISA_SETTINGS[name] for name in dict.fromkeys(arguments.isa or ISA_SETTINGS)]
    native = [isa for isa in isas if runs_natively(catalog.load(isa.target))]

    def files(write_stand_ins: Callable[[Path], Iterable[Path]]) -> list[Path]:
        if arguments.models:
            return list(model_files(arguments.models))
        print(
            "These are stand-ins: public architectures with seeded weights. --models takes files."
        )
        return list(write_stand_ins(Path(mkdtemp(dir=scratch))))

    print(f"CPU: {cpu_name()}, one thread.\n")
    for isa in isas:
        if isa not in native:
            print(f"This CPU lacks {isa.title}, so nothing is timed with it.\n")
    if arguments.sets and native:
        results = print_speeds(arguments.sets, native, scratch)
        if arguments.plot:
            from benchmarks.sections.plot import write_plot

            write_plot(arguments.plot, results)
    if "reductions" in arguments.sections and native:
        print_reductions(suite.reductions, native, scratch)
    if "networks" in arguments.sections and native:
        print_networks(suite.networks, native, scratch)
    if "onnx" in arguments.sections and native:
        print_onnx(suite.onnx_widths, suite.onnx_encoder, widest(native), scratch)
    if "models" in arguments.sections and native:
        print_models(files(suite.stand_ins.write), widest(native), scratch)
    if "int8" in arguments.sections and native:
        print_quantized_models(files(suite.stand_ins.write_quantized), widest(native), scratch)
    if "audio" in arguments.sections and native:
        print_audio(arguments.models, suite.audio, native, scratch)
    if "control" in arguments.sections and native:
        print_control(suite.filters, suite.cholesky_sizes, native, scratch)
    if "sparse" in arguments.sections:
        print_sparse(suite.sparse, scratch)
    if "size" in arguments.sections:
        print_sizes(suite.small, isas, scratch)
    if "features" in arguments.sections and native:
        print_features(suite.features, native, scratch)
    if "count" in arguments.sections:
        print_count(suite.count, scratch)
    if "microcontrollers" in arguments.sections:
        models, targets = files(suite.stand_ins.write_quantized), arguments.target or TARGETS
        print_microcontrollers(models, targets, arguments.layers, scratch)
    if "modelled" in arguments.sections:
        print_modelled(suite.modelled, scratch)
    if "scaling" in arguments.sections:
        print_scaling(suite.scaling, scratch)
        print_depth_scaling(suite.scaling_layers, scratch)


def main() -> None:
    arguments = parse_arguments()
    try:
        with TemporaryDirectory(prefix="orch-benchmarks-") as scratch:
            # An empty cache, so that build times do not depend on earlier runs.
            os.environ["ORCH_CACHE_DIR"] = str(Path(scratch, "cache"))
            run_sections(arguments, Path(scratch))
    except OrchError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()

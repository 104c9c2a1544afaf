"""Finds the models that `--models` names, and builds them."""

import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

from benchmarks.commands import Built, build_recipe, note
from benchmarks.sections.audio import nam_files
from orchestrator.errors import OrchError
from orchestrator.manifest import ProgramRecord
from orchestrator.program.graph import Graph, ModelFile
from orchestrator.program.model import Program
from orchestrator.recipe.load import load_recipes
from orchestrator.recipe.request import SUFFIXES
from orchestrator.source.problems import SourceError

_FORMATS = ("tflite", "onnx")


class Subject(NamedTuple):
    """A model that has been built."""

    title: str
    model: ModelFile
    graph: Graph
    built: Built
    record: ProgramRecord


class Skip(NamedTuple):
    title: str
    reason: str


def model_files(paths: Sequence[Path]) -> Iterator[Path]:
    suffixes = (*(f".{each}" for each in _FORMATS), *SUFFIXES)
    for path in paths:
        found = [each for each in sorted(path.rglob("*")) if each.suffix in suffixes]
        if not found and nam_files([path]):
            continue  # Those are for the section audio.
        if path.is_dir() and not found:
            raise OrchError(f"{path} holds no file that ends in {', '.join(suffixes)}")
        yield from found or [path]


def build_models(
    path: Path, is_wanted: Callable[[Program], bool], target: str, scratch: Path, *flags: str
) -> Iterator[Subject | Skip]:
    """`path` is a model, or a recipe whose programs are. Those that are not wanted are left for
    another section."""
    is_recipe, recipe_path, folder = path.suffix in SUFFIXES, path, Path(mkdtemp(dir=scratch))
    if not is_recipe:
        program = {"tflite" if path.suffix == ".tflite" else "onnx": str(path.absolute())}
        recipe_path = folder / "bench.yaml"
        recipe_path.write_text(json.dumps({"programs": {"net": program}}), "utf-8")
    try:
        (recipe,) = load_recipes([recipe_path])
    except SourceError as error:
        yield Skip(path.name, "; ".join(problem.message for problem in error.problems))
        return
    models = {each.name: each for each in recipe.programs if each.graph.model}
    if not models:
        yield Skip(path.name, "none of its programs is an ONNX or a TFLite model")
    graphs = {name: each.graph for name, each in models.items() if is_wanted(each)}
    if not graphs:
        return
    note(f"building {path.name} for {target}")
    chosen = "--target", target, "--option-set", next(iter(recipe.option_sets))
    built = build_recipe(recipe_path, folder, *chosen, *flags)
    for record in built.manifest.programs:
        if (graph := graphs.get(record.name)) and graph.model:
            title = f"{path.name}: {record.name}" if is_recipe else path.name
            yield Subject(title, graph.model, graph, built, record)


def print_skipped(skipped: Sequence[Skip]) -> None:
    if lines := [f"- {title}: {reason}" for title, reason in dict.fromkeys(skipped)]:
        print("Skipped:\n", *lines, "", sep="\n")

"""The recipes that `orch init` writes: the starters, or one for a model file."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from orchestrator import names, resources
from orchestrator.errors import UsageError
from orchestrator.fields import Mistake
from orchestrator.program.importers.formats import Model, format_of
from orchestrator.program.importers.ports import Binding, NeedsConstants, as_yaml_key, dims_example
from orchestrator.program.stream.discovery import LONG_PROBE, as_stream
from orchestrator.recipe.request import DEFAULT_FOLDER, SUFFIXES

_MODEL_RECIPE = """\
name: {name}
version: 0.1.0
targets: [x86_64-avx2, aarch64-neon]  # `orch targets` lists more
programs:
  model:  # the C function {name}_model, and a C++ class
    {key}: {path}
{keys}    gen_name_to_index: true  # LookupArgIndex and LookupResultIndex take the model's own names
"""


def write_starters(
    project: Path, model: Path | None = None
) -> Iterator[tuple[Path, bool, str | None]]:
    """Yields each recipe's path, whether it was written, and a warning if it needs editing.

    A file that exists is kept.
    """
    folder = project / DEFAULT_FOLDER
    starters, warning = _for_model(model, folder) if model else (_examples(), None)
    for path, is_new in write_new(folder, starters):
        yield path, is_new, warning if is_new else None


def write_new(folder: Path, files: Mapping[str, bytes]) -> Iterator[tuple[Path, bool]]:
    """Writes the YAML files that `folder` lacks. Yields each path, and whether it was written."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        raise UsageError(f"cannot make the folder {folder}: a file is in the way") from None
    for name, content in files.items():
        path = folder / name
        # If demo.yml exists, writing demo.yaml would make two files of the same name.
        present = [twin for twin in map(path.with_suffix, SUFFIXES) if twin.exists()]
        if present:
            yield present[0], False
        else:
            yield path, _create(path, content)


def _examples() -> dict[str, bytes]:
    return {each.name: each.read_bytes() for each in sorted(resources.RECIPES.glob("*.yaml"))}


def _for_model(model: Path, folder: Path) -> tuple[dict[str, bytes], str | None]:
    name, text, warning = _recipe_for_model(model, folder)
    return {f"{name}.yaml": text.encode()}, warning


def _create(path: Path, content: bytes) -> bool:
    try:
        file = path.open("xb")
    except FileExistsError:
        return False
    try:
        with file:
            file.write(content)
    except BaseException:
        # The next run would keep half a file as the user's own.
        path.unlink()
        raise
    return True


def _recipe_for_model(model: Path, folder: Path) -> tuple[str, str, str | None]:
    """Returns a recipe's name and text, and a warning if it must be edited before it builds.

    Raises a UsageError for a model that is rejected whatever its dimensions and constants are.
    """
    format = format_of(model)
    try:
        keys, warning = (_try_stream if format.stream else _try_import)(format.read(model))
    except* Mistake as group:
        mistakes = (each for each in group.exceptions if isinstance(each, Mistake))
        lines = (f"{model}: {each}\n    hint: {each.suggestion}" for each in mistakes)
        raise UsageError("\n".join(lines)) from None
    path = Path(os.path.relpath(model.parent.resolve() / model.name, folder.resolve())).as_posix()
    path = os.fsencode(path).decode(errors="surrogateescape")  # As UTF-8, whatever the locale.
    if not path.isprintable():
        raise UsageError(f"a recipe cannot hold the path {path!r}; rename it")
    quoted = path if re.fullmatch(r"[\w./-]+", path) else json.dumps(path, ensure_ascii=False)
    name = _name_for_model(model.stem)
    return name, _MODEL_RECIPE.format(name=name, key=format.key, path=quoted, keys=keys), warning


def _try_stream(model: Model) -> tuple[str, None]:
    """For a format whose only dimension is time. Raises a Mistake if the model is refused."""
    dims = dict.fromkeys(model.ports.unset_dimensions(Binding()), LONG_PROBE)
    as_stream(model.to_graph(Binding(dims)), {port.name: 0 for port in model.ports.inputs})
    lines = "    # weights: runtime  # to load any capture of this architecture\n"
    if count := getattr(model, "submodel_count", 0):
        lines = f"    submodel: {count - 1}  # the file has 0 to {count - 1}\n{lines}"
    return lines, None


def _try_import(model: Model) -> tuple[str, str | None]:
    """Imports the model with every symbolic dimension set to 1.

    Returns the recipe's lines that bind the model, and a warning if they do not do as they are.
    """
    symbols = model.ports.unset_dimensions(Binding())
    lines = ""
    if symbols:
        lines = _shape_comments(model)
        lines += f"    {dims_example(symbols)}  # the sizes that you call it with\n"
        lines += "    # stream: NAME  # in the place of its size, if one of them is time\n"
    if min(len(model.ports.inputs), len(model.ports.outputs)) > 1:
        lines += "    # state: {INPUT: {next: OUTPUT}}  # if an output is the next call's input\n"
    binding, tasks = Binding(dict.fromkeys(symbols, 1)), []
    try:
        mistake = _import_mistake(model, binding)
    except* NeedsConstants as group:
        (needs,) = (each for each in group.exceptions if isinstance(each, NeedsConstants))
        lines += f"    # {needs.line}  # set these: the model's structure depends on them\n"
        unset = ", ".join(map(repr, needs.examples))
        tasks.append(f"set {unset} in constants before you build, as in {needs.line}")
        mistake = _import_mistake(model, replace(binding, constants=needs.examples))
    if mistake and symbols:
        unset = ", ".join(map(repr, symbols))
        tasks.append(f"set {unset} in dims before you build; at size 1 it is refused: {mistake}")
    elif mistake and not tasks:
        raise mistake
    return lines, "; and ".join(tasks) or None


def _import_mistake(model: Model, binding: Binding) -> Mistake | None:
    """Bad ops and ports raise an ExceptionGroup, which passes through."""
    try:
        model.to_graph(binding)
    except Mistake as mistake:
        return mistake
    return None


def _shape_comments(model: Model) -> str:
    """Shows where each symbolic dimension stands."""
    return "".join(
        f"    # {as_yaml_key(port.name)} is [{', '.join(map(_size_text, port.sizes or ()))}]\n"
        for port in model.ports.inputs
        if port.symbols
    )


def _size_text(size: int | str) -> str:
    return as_yaml_key(size) if isinstance(size, str) else str(size)


def _name_for_model(stem: str) -> str:
    words = re.findall("[A-Za-z0-9]+", names.without_accents(stem))
    name = "_".join(words)[: names.MAX_NAME_LENGTH // 2].rstrip("_")
    try:
        return names.recipe_name(name)
    except Mistake:
        return f"net_{name}".rstrip("_")

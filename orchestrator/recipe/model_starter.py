"""The recipe for an ONNX model."""

import json
import os
import re
from pathlib import Path

from orchestrator import names
from orchestrator.errors import UsageError
from orchestrator.fields import Mistake
from orchestrator.recipe.programs.onnx import require_onnx

_RECIPE = """\
name: {name}
version: 0.1.0
targets: [x86_64-avx2, aarch64-neon]  # `orch targets` lists more
programs:
  model:  # the C function {name}_model, and a C++ class
    onnx: {path}
{dims}    gen_name_to_index: true  # LookupArgIndex and LookupResultIndex take the model's own names
"""


def recipe_for(model: Path, folder: Path) -> tuple[str, str, str | None]:
    """The name and the text of a recipe in `folder`, and what must be set in it before it works.
    Raises a UsageError for a model that is refused whatever its sizes."""
    try:
        require_onnx()
        dims, caution = _try_import(model)
    except* Mistake as group:
        mistakes = (each for each in group.exceptions if isinstance(each, Mistake))
        lines = (f"{model}: {each}\n    hint: {each.suggestion}" for each in mistakes)
        raise UsageError("\n".join(lines)) from None
    path = Path(os.path.relpath(model.parent.resolve() / model.name, folder.resolve())).as_posix()
    if not (path := os.fsencode(path).decode(errors="surrogateescape")).isprintable():
        raise UsageError(f"a recipe cannot hold the path {path!r}; rename it")
    quoted = path if re.fullmatch(r"[\w./-]+", path) else json.dumps(path, ensure_ascii=False)
    name = _name(model.stem)
    return name, _RECIPE.format(name=name, path=quoted, dims=dims), caution


def _try_import(path: Path) -> tuple[str, str | None]:
    """The recipe's line of `dims`, if it needs one, and a caution if sizes of 1 do not do."""
    from orchestrator.program.importers.onnx.file import check_model, read_model
    from orchestrator.program.importers.onnx.importer import import_model
    from orchestrator.program.importers.onnx.ports import dims_example, symbolic_dimensions

    model = read_model(path)
    symbols = symbolic_dimensions(model.graph)
    line = f"    {dims_example(symbols)}  # the sizes that you call it with\n" if symbols else ""
    try:
        import_model(model, dict.fromkeys(symbols, 1))
    except Mistake as mistake:  # What is wrong with ops and ports comes as a group.
        if not symbols:
            raise
        check_model(model)
        unset = ", ".join(map(repr, symbols))
        return line, f"set {unset} in dims before you build; at size 1 it is refused: {mistake}"
    return line, None


def _name(stem: str) -> str:
    name = "_".join(re.findall("[A-Za-z0-9]+", names.without_accents(stem)))[
        : names.MAX_NAME_LENGTH // 2
    ].rstrip("_")
    try:
        return names.recipe_name(name)
    except Mistake:
        return f"net_{name}".rstrip("_")

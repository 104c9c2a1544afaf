"""From files to recipes, or to all of their mistakes at once."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from orchestrator import names
from orchestrator.errors import UsageError
from orchestrator.fields import Mistake
from orchestrator.recipe.collisions import Namespace, claim_group, claim_program, claim_recipe
from orchestrator.recipe.kernels import read_kernels
from orchestrator.recipe.model import Recipe
from orchestrator.recipe.option_sets import read_option_sets
from orchestrator.recipe.programs import read_programs
from orchestrator.recipe.targets import read_recipe_targets
from orchestrator.source.entry import Entry, read
from orchestrator.source.problems import Problems

DEFAULT_FOLDER = Path("recipes")
SUFFIXES = (".yaml", ".yml")
_KEYS = ("name", "version", "targets", "option_sets", "kernels", "programs")
_EXAMPLE = "kernels: {mm: {op: gemm, m: 4, n: 4, k: 4}}"


def find_recipes(paths: Sequence[Path]) -> list[Path]:
    """The files named, and those in the folders named; by default, those in `recipes/`."""
    if missing := [str(path) for path in paths if not path.exists()]:
        raise UsageError(f"no such recipe: {', '.join(missing)}")
    found = [] if paths else _recipes_in(DEFAULT_FOLDER)
    for path in paths:
        found += _recipes_in(path) if path.is_dir() else [path]
    return list({os.path.realpath(path): path for path in found}.values())


def _recipes_in(folder: Path) -> list[Path]:
    # Names with a dot first are editors' locks and the like.
    found = sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in SUFFIXES)
    if not found:
        raise UsageError(
            f"no recipes (*.yaml, *.yml) in {folder.absolute()}; name one, or run `orch init`"
        )
    return found


def load_recipes(paths: Sequence[Path]) -> list[Recipe]:
    """Raises a SourceError that holds every mistake in every file."""
    problems = Problems()
    folders, symbols = Namespace(), Namespace()
    tops = [top for path in paths if (top := read(path, problems)) and _is_recipe(top)]
    recipes = [_read_recipe(top, folders, symbols) for top in tops]
    symbols.check_classes()
    problems.raise_if_any()
    return recipes


def _is_recipe(top: Entry) -> bool:
    keys = top.mapping(_EXAMPLE).keys()
    if not keys & {"kernels", "programs"} and keys & {"triple", "base"}:
        mend = "move it to a subfolder, such as boards/, and list it under a recipe's targets"
        top.complain(Mistake("expected a recipe, got a target file", mend))
        return False
    return top.is_mapping or top.is_empty


def _read_recipe(top: Entry, folders: Namespace, symbols: Namespace) -> Recipe:
    """What it returns means nothing if there were mistakes."""
    fields = top.known(_KEYS, _EXAMPLE)
    name = fields["name"].parse(names.recipe_name) if "name" in fields else _name_from_stem(top)
    if not name or not folders.claim(name, f"the recipe in {top.path}", top.child("name")):
        # Its kernels can still collide with each other, but not with another recipe's.
        name, symbols = name or "recipe", Namespace()
    claim_recipe(symbols, name, top.child("name"))
    version = fields["version"].parse(names.version) if "version" in fields else None
    option_sets = read_option_sets(fields.get("option_sets"))
    targets = read_recipe_targets(fields.get("targets"), option_sets)
    groups = []
    for entry, group in read_kernels(top.child("kernels"), option_sets):
        claim_group(symbols, name, group, entry)
        groups.append(group)
    programs = []
    for entry, program in read_programs(top.child("programs"), name, option_sets):
        claim_program(symbols, name, program, entry)
        programs.append(program)
    if not top.child("kernels").node.value and not top.child("programs").node.value:
        message = "expected at least one kernel or program"
        top.complain(Mistake(message, f"add {_EXAMPLE}", "kernels"))
    contents = (tuple(groups), tuple(programs), top.problems.notes_on(top.path))
    return Recipe(top.path, name, version or "0.0.0", targets, option_sets, *contents)


def _name_from_stem(top: Entry) -> str | None:
    try:
        return names.recipe_name(re.sub(r"[-. ]", "_", top.path.stem))
    except Mistake as mistake:
        mend = f"add a name key; {mistake.suggestion}"
        top.complain(Mistake(f"{mistake} from the file's name", mend, "name"))
        return None

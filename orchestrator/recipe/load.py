"""Loads recipe files, and reports all of their mistakes at once."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from orchestrator import names
from orchestrator.fields import Mistake
from orchestrator.recipe.budgets import read_budgets
from orchestrator.recipe.collisions import Namespace, claim_group, claim_program, claim_recipe
from orchestrator.recipe.kernels import read_kernels
from orchestrator.recipe.model import DEFAULT_VERSION, LibraryKeys, Recipe
from orchestrator.recipe.option_sets import read_option_sets
from orchestrator.recipe.programs import address_space
from orchestrator.recipe.programs.section import read_programs
from orchestrator.recipe.targets import read_recipe_targets
from orchestrator.recipe.tuning import read_tuning_key
from orchestrator.source.entry import Entry, read
from orchestrator.source.problems import Problems

_KEYS = (
    "name",
    "version",
    "visibility",
    "fortran_module",
    "targets",
    "option_sets",
    "kernels",
    "programs",
    "budgets",
    "tuning",
)
_EXAMPLE = "kernels: {mm: {op: gemm, m: 4, n: 4, k: 4}}"


def load_recipes(paths: Sequence[Path]) -> list[Recipe]:
    """Raises a SourceError that holds every mistake in every file."""
    problems = Problems()
    folders, symbols = Namespace(), Namespace()
    tops = []
    for path in paths:
        top = read(path, problems)
        if top and _is_recipe(top):
            tops.append(top)
    recipes = [_read_recipe(top, folders, symbols) for top in tops]
    symbols.check_classes()
    _check_tuning_files(tops, recipes)
    problems.raise_if_any()
    # Only a graph without mistakes can be laid out in memory.
    for top, recipe in zip(tops, recipes, strict=True):
        for name, mistake in address_space.mistakes(recipe.programs, recipe.targets):
            top.child("programs").child(name).complain(mistake)
    problems.raise_if_any()
    return [replace(each, targets=tuple(map(each.own_form_of, each.targets))) for each in recipes]


def _check_tuning_files(tops: Sequence[Entry], recipes: Sequence[Recipe]) -> None:
    """An entry does not name its recipe, so two recipes cannot share a file."""
    owners: dict[str, Recipe] = {}
    for top, recipe in zip(tops, recipes, strict=True):
        if recipe.tuning:
            owner = owners.setdefault(os.path.realpath(recipe.tuning.path), recipe)
            if owner is not recipe:
                message = f"expected a file of its own, but {owner.path} names it too"
                top.complain(Mistake(message, "give each recipe its own tuning file", "tuning"))


def _is_recipe(top: Entry) -> bool:
    keys = top.mapping(_EXAMPLE).keys()
    if not keys & {"kernels", "programs"} and keys & {"triple", "base"}:
        hint = "move it to a subfolder, such as boards/, and list it under a recipe's targets"
        top.complain(Mistake("expected a recipe, got a target file", hint))
        return False
    return top.is_mapping or top.is_empty


def _read_recipe(top: Entry, folders: Namespace, symbols: Namespace) -> Recipe:
    """If it records mistakes, the result is incomplete and must not be built."""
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
    builds = max(len(targets), 1) * len(option_sets)
    for entry, group in read_kernels(top.child("kernels"), option_sets, builds):
        claim_group(symbols, name, group, entry)
        groups.append(group)
    programs = []
    for entry, program in read_programs(top.child("programs"), name, option_sets):
        claim_program(symbols, name, program, entry)
        programs.append(program)
    if not top.child("kernels").node.value and not top.child("programs").node.value:
        message = "expected at least one kernel or program"
        top.complain(Mistake(message, f"add {_EXAMPLE}", "kernels"))
    contents = (targets, option_sets, tuple(groups), tuple(programs))
    recipe = Recipe(top.path, name, version or DEFAULT_VERSION, *contents)
    has_all_targets = len(targets) >= len(top.child("targets").items())
    listed_ids = recipe.build_ids if has_all_targets else ()
    budgets = read_budgets(top.child("budgets"), listed_ids, recipe.addable_ids)
    library = top.validate(
        LibraryKeys, {key: fields[key] for key in LibraryKeys.model_fields if key in fields}
    )
    tuning = read_tuning_key(fields["tuning"]) if "tuning" in fields else None
    notes = top.problems.notes_on(top.path)
    files = tuple(dict.fromkeys([top.path, *top.named_files]))
    return replace(
        recipe, budgets=budgets, notes=notes, tuning=tuning, files=files, **dict(library or ())
    )


def _name_from_stem(top: Entry) -> str | None:
    try:
        return names.recipe_name(re.sub(r"[-. ]", "_", top.path.stem))
    except Mistake as mistake:
        hint = f"add a name key; {mistake.suggestion}"
        top.complain(Mistake(f"{mistake} from the file's name", hint, "name"))
        return None

"""Finds the entries of a tuning file that name what the recipe does not have.

No build ever sees these. Whether the others fit shows only when a build is planned.
"""

from collections.abc import Iterator
from typing import NamedTuple

from orchestrator.fields import suggest
from orchestrator.recipe.model import Recipe
from orchestrator.recipe.tuning import PlacedEntry, TuningEntry, target_names
from orchestrator.target import catalog


class Stray(NamedTuple):
    placed: PlacedEntry
    reason: str


def stray_entries(recipe: Recipe) -> Iterator[Stray]:
    for placed in recipe.tuning.entries if recipe.tuning else ():
        entry = placed.entry
        if reason := _unknown_function(entry, recipe) or _unknown_scope(entry, recipe):
            yield Stray(placed, reason)


def unlisted_targets(recipe: Recipe) -> list[str]:
    """The catalog's targets that have entries, but are built only when `--target` adds them."""
    named = {each.entry.target for each in recipe.tuning.entries} if recipe.tuning else set()
    listed = _option_sets_by_target(recipe)
    return [name for name in catalog.names() if name in named and name not in listed]


def _unknown_function(entry: TuningEntry, recipe: Recipe) -> str | None:
    name = entry.function
    if recipe.may_have_function(name):
        return None
    if any(program.name == name for program in recipe.programs):
        return f"{name} is a program; name one of its functions, such as {name}.gemm0"
    if "." in name:
        program = name.partition(".")[0]
        hint = suggest(program, [each.name for each in recipe.programs])
        return f"the recipe has no program {program!r}; {hint}"
    kernels = (kernel for group in recipe.groups for kernel in group.specs)
    return f"the recipe has no kernel {name!r}; {suggest(name, kernels)}"


def _unknown_scope(entry: TuningEntry, recipe: Recipe) -> str | None:
    target, option_set = entry.target, entry.option_set
    listed = _option_sets_by_target(recipe)
    if target and target not in listed and target.partition(":")[0] not in catalog.names():
        return f"the recipe has no target {target!r}; {suggest(target, listed)}"
    if option_set and option_set not in recipe.option_sets:
        hint = suggest(option_set, recipe.option_sets)
        return f"the recipe has no option set {option_set!r}; {hint}"
    if option_set and target in listed and option_set not in listed[target]:
        return f"{target} is not built with the option set {option_set}"
    if target and ":" in target and target not in listed:
        whole = recipe.own_form_of(catalog.load(target.partition(":")[0]))
        variants = [target_names(whole, each)[-1] for each in whole.variants]
        if target not in variants:
            return f"the recipe has no target {target!r}; {suggest(target, [*listed, *variants])}"
    return None


def _option_sets_by_target(recipe: Recipe) -> dict[str, set[str]]:
    """By each name that an entry may give a target of the recipe."""
    option_sets: dict[str, set[str]] = {}
    for target in recipe.targets:
        for cpu in target.variants or [target]:
            for name in target_names(target, cpu):
                option_sets.setdefault(name, set()).update(recipe.option_sets_for(target))
    return option_sets

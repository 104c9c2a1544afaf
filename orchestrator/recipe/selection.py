"""Which builds a command line asks for."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from orchestrator.errors import UsageError
from orchestrator.recipe.build import Build
from orchestrator.recipe.globs import matches, matching, require_matches
from orchestrator.recipe.model import Recipe
from orchestrator.recipe.programs import address_space
from orchestrator.recipe.request import Selection
from orchestrator.target import catalog
from orchestrator.target.model import Target


class _PossibleBuild(NamedTuple):
    recipe: Recipe
    target: Target
    option_set: str

    @property
    def id(self) -> str:
        return f"{self.recipe.name}/{self.target.name}/{self.option_set}"


def select(
    recipes: Sequence[Recipe], selection: Selection, runs_natively: Callable[[Target], bool]
) -> list[Build]:
    """Returns the selected builds. A glob that matches nothing is an error, to catch typos."""
    if selection.all_targets and selection.targets:
        raise UsageError("give --all-targets or --target, not both")
    listed = [target.name for recipe in recipes for target in recipe.targets]
    require_matches("--target", selection.targets, [*listed, *catalog.names()], "target")
    chosen = [
        _PossibleBuild(recipe, target, option_set)
        for recipe in recipes
        for target in _targets(recipe, selection, runs_natively)
        for option_set in recipe.option_sets_for(target)
    ]
    if not chosen:
        raise UsageError(
            f"this machine runs none of {', '.join(dict.fromkeys(listed))} natively; "
            "choose with --target, or give --all-targets"
        )
    if globs := selection.option_sets:
        sets = [each.option_set for each in chosen]
        require_matches("--option-set", globs, sets, "option set of the chosen targets")
        chosen = [each for each in chosen if matches(each.option_set, globs)]
    if selection.only:
        require_matches("--only", selection.only, [each.id for each in chosen], "build")
        chosen = [each for each in chosen if matches(each.id, selection.only)]
    if selection.skip:
        chosen = _without_skipped(chosen, recipes, selection.skip)
    for recipe in recipes:
        _check_added_targets(recipe, [each.target for each in chosen if each.recipe is recipe])
    return [each.recipe.build(each.target, each.option_set) for each in chosen]


def _without_skipped(
    chosen: Sequence[_PossibleBuild], recipes: Sequence[Recipe], globs: Sequence[str]
) -> list[_PossibleBuild]:
    """A glob may name a build that was not chosen, so that one command suits every machine."""
    listed = [build_id for recipe in recipes for build_id in recipe.build_ids]
    require_matches("--skip", globs, [*listed, *(each.id for each in chosen)], "build")
    if not (kept := [each for each in chosen if not matches(each.id, globs)]):
        raise UsageError("--skip leaves out every build that was chosen")
    return kept


def _check_added_targets(recipe: Recipe, targets: Iterable[Target]) -> None:
    own = {target.name for target in recipe.targets}
    added = [target for target in targets if target.name not in own]
    for name, mistake in address_space.mistakes(recipe.programs, added):
        raise UsageError(f"{recipe.name}: programs.{name}: {mistake}; {mistake.suggestion}")


def _targets(
    recipe: Recipe, selection: Selection, runs_natively: Callable[[Target], bool]
) -> list[Target]:
    own = {target.name: target for target in recipe.targets}
    if selection.all_targets:
        return list(own.values())
    if selection.targets:
        names = [name for glob in selection.targets for name in _own_else_catalog(own, glob)]
    elif selection.only:
        globs = [each.split("/")[1] for each in selection.only if "/" in each]
        names = [*own, *(name for glob in globs for name in _own_else_catalog(own, glob))]
    else:
        return [target for target in own.values() if runs_natively(target)]
    return [
        own.get(name) or recipe.own_form_of(catalog.load(name)) for name in dict.fromkeys(names)
    ]


def _own_else_catalog(own: Iterable[str], glob: str) -> list[str]:
    return matching(own, glob) or matching(catalog.names(), glob)

"""Finds builds that are missing, or left over from an earlier state of their recipe."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from orchestrator.kernels.spec import dump_spec
from orchestrator.manifest import Manifest, TargetRecord
from orchestrator.pipeline.budgets import overruns
from orchestrator.recipe.build import Build
from orchestrator.recipe.model import Recipe
from orchestrator.target.model import Target

_MEND = "build the recipe again, and delete the folders of builds that it no longer has"


def mismatches(builds: Sequence[Manifest], recipes: Sequence[Recipe]) -> Iterator[str]:
    by_recipe: dict[str, list[Manifest]] = defaultdict(list)
    for build in builds:
        by_recipe[build.recipe_name].append(build)
    for recipe in recipes:
        yield from _against_recipe(by_recipe.pop(recipe.name, []), recipe)
    for siblings in by_recipe.values():
        yield from _against_each_other(siblings)


def _against_recipe(builds: Sequence[Manifest], recipe: Recipe) -> Iterator[str]:
    present = {build.id: build for build in builds}
    for target in recipe.targets:
        for option_set in recipe.option_sets_for(target):
            wanted = recipe.build(target, option_set)
            if not (made := present.pop(wanted.id, None)):
                yield f"{wanted.id} is missing, and {recipe.path} lists it"
            elif changed := _differences(made, wanted):
                yield f"{made.id} differs from {recipe.path} in its {changed}; build it again"
            else:
                yield from (f"{made.id}: {over}" for over in overruns(made, dict(wanted.budget)))
    for build_id in present:
        yield f"{build_id} is not a build of {recipe.path}; delete its folder, or list it there"


def _differences(made: Manifest, wanted: Build) -> str:
    agreements = {
        "version": made.version == wanted.version,
        "target": list(map(_identity, [made.target, *made.variants]))
        == list(map(_identity, [wanted.target, *wanted.target.variants])),
        "options": made.options == wanted.options.given(),
        "kernels": {each.name: (each.spec, each.options) for each in made.kernels}
        == {each.name: (dump_spec(each.spec), each.options.given()) for each in wanted.kernels},
        "programs": {each.name: each.options for each in made.programs}
        == {each.name: each.options.given() for each in wanted.programs},
    }
    return " and ".join(part for part, agrees in agreements.items() if not agrees)


def _identity(target: TargetRecord | Target) -> tuple[object, ...]:
    return target.name, target.triple, target.cpu, tuple(target.features), target.abi


def _against_each_other(builds: Sequence[Manifest]) -> Iterator[str]:
    """Without the recipe, nothing says which of two builds that disagree is the current one."""
    versions = {build.version: build.id for build in builds}
    if len(versions) > 1:
        listing = ", ".join(f"{build_id} is {version}" for version, build_id in versions.items())
        yield f"one recipe has several versions: {listing}; {_MEND}"
        return
    listings = {frozenset(build.recipe_builds): build.id for build in builds}
    for build in builds:
        deniers = [other for listed, other in listings.items() if build.id not in listed]
        if deniers and build.id in build.recipe_builds:
            yield f"the recipe had no {build.id} when {deniers[0]} was built; {_MEND}"

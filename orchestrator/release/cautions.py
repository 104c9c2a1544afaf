"""What does not stop a release, but may not be what its maker meant."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from orchestrator.errors import OrchError
from orchestrator.manifest import FILE_NAME, Manifest, Status
from orchestrator.recipe.load import load_recipes
from orchestrator.recipe.model import Recipe
from orchestrator.recipe.request import DEFAULT_FOLDER, find_recipes


def cautions(builds: Sequence[Manifest], recipes: Sequence[Recipe]) -> Iterator[str]:
    given = {recipe.name for recipe in recipes}
    for build in builds:
        if given and build.recipe_name not in given:
            yield f"{build.id} is packaged, but is from none of the recipes given"
        if build.verification.status is Status.NOT_RUN:
            yield f"{build.id} is packaged, but was not run: {build.verification.explanation}"
    yield from _absent([build for build in builds if build.recipe_name not in given])
    if not recipes and DEFAULT_FOLDER.is_dir():
        yield from _left_over(builds)
    yield from _mixed_tools(builds)


def idle_globs(builds: Sequence[Manifest], allow_unverified: Sequence[str]) -> Iterator[str]:
    for glob in allow_unverified:
        if not any(fnmatchcase(build.id, glob) for build in builds):
            yield f"--allow-unverified {glob!r} matches no build; an id is like {builds[0].id}"


def _absent(builds: Sequence[Manifest]) -> Iterator[str]:
    listed = {build_id for build in builds for build_id in build.recipe_builds}
    for build_id in sorted(listed - {build.id for build in builds}):
        yield f"{build_id} is not packaged: its recipe lists it, but no {FILE_NAME} of it was found"


def _left_over(builds: Sequence[Manifest]) -> Iterator[str]:
    try:
        recipes = {recipe.name: recipe for recipe in load_recipes(find_recipes([]))}
    except (OrchError, OSError):
        yield f"the builds were not compared with {DEFAULT_FOLDER}/; `orch check` says why"
        return
    for build in builds:
        if not _is_of(build, recipes.get(build.recipe_name)):
            yield (
                f"{build.id} is packaged, but no recipe in {DEFAULT_FOLDER}/ has it; "
                "if it is left over, delete its folder and package again"
            )


def _is_of(build: Manifest, recipe: Recipe | None) -> bool:
    if recipe is None:
        return False
    if build.id in build.recipe_builds:
        return build.id in recipe.build_ids
    # Built for a --target that the recipe never listed.
    return build.id.rpartition("/")[2] in recipe.option_sets


def _mixed_tools(builds: Sequence[Manifest]) -> Iterator[str]:
    versions = defaultdict(set)
    for build in builds:
        for tool, version in build.tools.items():
            versions[tool].add(version)
    for tool, used in versions.items():
        if len(used) > 1:
            yield f"the builds come from different versions of {tool}: {', '.join(sorted(used))}"

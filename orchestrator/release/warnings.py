"""Warnings about a release that can be packaged, but may not be what the user intended."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from orchestrator.manifest import FILE_NAME, Manifest, Status
from orchestrator.recipe.globs import matches, matching
from orchestrator.recipe.model import Recipe


def missing_recipes(builds: Sequence[Manifest], recipes: Sequence[Recipe]) -> Iterator[str]:
    """Warns of each recipe that has builds but was not found, so that they were not compared."""
    places = ", ".join(dict.fromkeys(f"{recipe.path.parent.as_posix()}/" for recipe in recipes))
    known = {recipe.name for recipe in recipes}
    for name in dict.fromkeys(b.recipe_name for b in builds if b.recipe_name not in known):
        yield (
            f"the builds of {name} may be stale: {places or 'recipes/'} has no such recipe; name "
            "it with --recipe, delete their folder if it is left over, or pass --no-recipe"
        )


def release_warnings(
    builds: Sequence[Manifest], recipes: Sequence[Recipe], skip: Sequence[str]
) -> Iterator[str]:
    for build in builds:
        if build.verification.status is Status.NOT_RUN:
            yield f"{build.id} is packaged, but is not_run: {build.verification.explanation}"
    yield from _missing_builds(builds, recipes, skip)
    yield from _mixed_tools(builds)


def unmatched_globs(builds: Sequence[Manifest], allow_unverified: Sequence[str]) -> Iterator[str]:
    for glob in allow_unverified:
        if builds and not matching((build.id for build in builds), glob):
            yield f"--allow-unverified {glob!r} matches no build; an id is like {builds[0].id}"


def _missing_builds(
    builds: Sequence[Manifest], recipes: Sequence[Recipe], skip: Sequence[str]
) -> Iterator[str]:
    """Without a recipe, the list of builds comes from the manifests."""
    lists = {recipe.name: recipe.build_ids for recipe in recipes}
    listed = {
        each for build in builds for each in lists.get(build.recipe_name, build.recipe_builds)
    }
    for build_id in sorted(listed - {build.id for build in builds}):
        if not matches(build_id, skip):
            yield (
                f"{build_id} is not packaged: its recipe lists it, "
                f"but no {FILE_NAME} of it was found"
            )


def _mixed_tools(builds: Sequence[Manifest]) -> Iterator[str]:
    versions = defaultdict(set)
    for build in builds:
        for tool, version in build.tools.items():
            versions[tool].add(version)
    for tool, used in versions.items():
        if len(used) > 1:
            yield f"the builds come from different versions of {tool}: {', '.join(sorted(used))}"

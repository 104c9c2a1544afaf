"""What does not stop a release, but may not be what its maker meant."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from orchestrator.manifest import FILE_NAME, Manifest, Status
from orchestrator.recipe.model import Recipe


def cautions(builds: Sequence[Manifest], recipes: Sequence[Recipe]) -> Iterator[str]:
    given = {recipe.name for recipe in recipes}
    for build in builds:
        if given and build.recipe_name not in given:
            yield f"{build.id} is packaged, but is from none of the recipes given"
        if build.verification.status is Status.NOT_RUN:
            yield f"{build.id} is packaged, but was not run: {build.verification.reason}"
    yield from _absent([build for build in builds if build.recipe_name not in given])
    yield from _mixed_tools(builds)


def idle_globs(builds: Sequence[Manifest], allow_unverified: Sequence[str]) -> Iterator[str]:
    for glob in allow_unverified:
        if not any(fnmatchcase(build.id, glob) for build in builds):
            yield f"--allow-unverified {glob!r} matches no build; an id is like {builds[0].id}"


def _absent(builds: Sequence[Manifest]) -> Iterator[str]:
    listed = {build_id for build in builds for build_id in build.recipe_builds}
    for build_id in sorted(listed - {build.id for build in builds}):
        yield f"{build_id} is not packaged: its recipe lists it, but no {FILE_NAME} of it was found"


def _mixed_tools(builds: Sequence[Manifest]) -> Iterator[str]:
    versions = defaultdict(set)
    for build in builds:
        for tool, version in build.tools.items():
            versions[tool].add(version)
    for tool, used in versions.items():
        if len(used) > 1:
            yield f"the builds come from different versions of {tool}: {', '.join(sorted(used))}"

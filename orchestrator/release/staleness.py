"""Finds builds that are missing, or left over from an earlier state of their recipe.

A build is compared with its recipe if that is at hand. The builds of one recipe are also compared
with each other, which is the only check when it is not.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from orchestrator.manifest import Manifest, TargetRecord, grouped
from orchestrator.names import Headers
from orchestrator.pipeline.budgets import overruns
from orchestrator.pipeline.digests import TUNING, recipe_digests, tuning_digests
from orchestrator.pipeline.records import target_record
from orchestrator.recipe.budgets import tightest
from orchestrator.recipe.globs import matches
from orchestrator.recipe.model import Recipe
from orchestrator.release.contents import StoredBuild
from orchestrator.release.stored_digests import digests_of
from orchestrator.target import catalog
from orchestrator.target.model import Target

_HINT = "build the recipe again, and delete the folders of builds that it no longer has"

_Facts = tuple[str, Mapping[str, object]]
"""A build's id, and the named facts by which it is compared."""


def stale_builds(builds: Sequence[StoredBuild], recipes: Sequence[Recipe]) -> Iterator[str]:
    """Yields a message for each stale build. The builds' files must match their manifests."""
    by_name = {recipe.name: recipe for recipe in recipes}
    for name, siblings in grouped(builds, lambda each: each.manifest.recipe_name).items():
        if name in by_name:
            problems = list(_compare_with_recipe(siblings, by_name[name]))
        else:
            problems = list(_compare_versions_and_lists([each.manifest for each in siblings]))
        yield from problems or _compare_contents(siblings)


def missing_or_unlisted(
    builds: Sequence[Manifest], recipes: Sequence[Recipe], skip: Sequence[str]
) -> Iterator[str]:
    """For `--recipe`, under which a recipe's builds must be exactly those that it lists."""
    for recipe in recipes:
        present = [build.id for build in builds if build.recipe_name == recipe.name]
        for build_id in recipe.build_ids:
            if build_id not in present and not matches(build_id, skip):
                yield f"{build_id} is missing, and {recipe.path} lists it"
        yield from (_unlisted(each, recipe) for each in present if each not in recipe.build_ids)


def _unlisted(build_id: str, recipe: Recipe) -> str:
    return f"{build_id} is not a build of {recipe.path}; delete its folder, or list it there"


def _compare_with_recipe(builds: Sequence[StoredBuild], recipe: Recipe) -> Iterator[str]:
    wanted_by_set: dict[str, Mapping[str, str]] = {}
    for stored in builds:
        made = stored.manifest
        if not (target := _target_of(made, recipe)):
            yield _unlisted(made.id, recipe)
            continue
        if made.option_set not in wanted_by_set:
            untuned = replace(recipe.build(target, made.option_set), tuning=())
            wanted_by_set[made.option_set] = recipe_digests(untuned)
        tuning = tuning_digests(recipe.pins(target, made.option_set))
        changed = _differing_parts(digests_of(stored), {**wanted_by_set[made.option_set], **tuning})
        if not _is_built_for(made, target):
            changed.append("target")
        if changed:
            parts = " and ".join(changed)
            yield f"{made.id} differs from {recipe.path} in its {parts}; build it again"
        else:
            budget = dict(tightest(recipe.budgets, made.id))
            yield from (f"{made.id}: {over}" for over in overruns(made, budget))


def _target_of(build: Manifest, recipe: Recipe) -> Target | None:
    """The target that the recipe would use for this build now, or None if it has dropped it."""
    name = build.target_name
    target = next((each for each in recipe.targets if each.name == name), None)
    was_added_by_flag = build.id not in build.recipe_builds
    if not target and was_added_by_flag and name in catalog.names():
        target = recipe.own_form_of(catalog.load(name))
    return target if target and build.option_set in recipe.option_sets_for(target) else None


def _differing_parts(made: Mapping[str, object], wanted: Mapping[str, object]) -> list[str]:
    """Names the parts that differ. If the list of programs does, their keys are not named too."""
    parts = [part for part in {**made, **wanted} if made.get(part) != wanted.get(part)]
    if "programs" in parts:
        return [part for part in parts if not part.startswith("programs.")]
    return [part.replace(".trial_data", ".samples or domains") for part in parts]


def _is_built_for(made: Manifest, target: Target) -> bool:
    recorded, wanted = [made.target, *made.variants], [target, *target.variants]
    return len(recorded) == len(wanted) and all(map(_is_record_of, recorded, wanted))


def _is_record_of(record: TargetRecord, target: Target) -> bool:
    keys = {"name", "triple", "cpu", "features", "abi"}
    if record.core is not None:  # A manifest of orch 0.1.0 does not say what it was planned for.
        keys |= {"core", "l1_cache_bytes", "l2_cache_bytes"}
    if record.sve_vector_bits is not None:  # Nor did it use SVE.
        keys.add("sve_vector_bits")
    return record.model_dump(include=keys) == target_record(target).model_dump(include=keys)


def _compare_versions_and_lists(builds: Sequence[Manifest]) -> Iterator[str]:
    """Checks that one recipe's builds have the same version, and that each lists the others.

    Without the recipe there is no telling which of two builds is current, so both are named.
    """
    versions = {build.version: build.id for build in builds}
    if len(versions) > 1:
        listing = ", ".join(f"{build_id} is {version}" for version, build_id in versions.items())
        yield f"one recipe has several versions: {listing}; {_HINT}"
        return
    listings = {frozenset(build.recipe_builds): build.id for build in builds}
    for build in builds:
        lacking = [other for listed, other in listings.items() if build.id not in listed]
        if lacking and build.id in build.recipe_builds:
            yield f"the recipe had no {build.id} when {lacking[0]} was built; {_HINT}"


def _compare_contents(builds: Sequence[StoredBuild]) -> Iterator[str]:
    """Checks that one recipe's builds can be released together.

    All must have the same kernels, graphs and weights. Those of one option set must also have the
    same settings and headers.
    """
    first: _Facts | None = None
    first_of_set: dict[str, _Facts] = {}
    for stored in builds:
        build, digests = stored.manifest, digests_of(stored)
        computation = {
            "kernels": [(each.name, each.spec) for each in build.kernels],
            "programs or weights": {k: v for k, v in digests.items() if k.endswith(".graph")},
        }
        headers = [build.files.get(file) for file in Headers.of(build.recipe_name)]
        settings = {**digests, "headers": headers}
        settings.pop(TUNING, None)
        first = first or (build.id, computation)
        peer = first_of_set.setdefault(build.option_set, (build.id, settings))
        for own, (other_id, other) in ((computation, first), (settings, peer)):
            if changed := _differing_parts(own, other):
                parts = " and ".join(changed)
                yield f"{other_id} and {build.id} have different {parts}; build all targets again"
                break

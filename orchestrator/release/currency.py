"""Finds builds that are missing, or left over from an earlier state of their recipe."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from orchestrator.kernels.spec import dump_spec
from orchestrator.manifest import Manifest, TargetRecord, digest
from orchestrator.pipeline.budgets import overruns
from orchestrator.program.model import Program
from orchestrator.program.stored import reference_files, write_reference
from orchestrator.recipe.build import Build
from orchestrator.recipe.model import Recipe
from orchestrator.target.model import Target

_MEND = "build the recipe again, and delete the folders of builds that it no longer has"

_Sources = Mapping[str, list[str | None]]
"""The digests of each program's graph and weights, by its name."""


def mismatches(builds: Sequence[Manifest], recipes: Sequence[Recipe]) -> Iterator[str]:
    by_recipe: dict[str, list[Manifest]] = defaultdict(list)
    for build in builds:
        by_recipe[build.recipe_name].append(build)
    for recipe in recipes:
        siblings = by_recipe.pop(recipe.name, [])
        yield from list(_against_recipe(siblings, recipe)) or _mixtures(siblings)
    for siblings in by_recipe.values():
        yield from list(_against_each_other(siblings)) or _mixtures(siblings)


def _against_recipe(builds: Sequence[Manifest], recipe: Recipe) -> Iterator[str]:
    present = {build.id: build for build in builds}
    sources = None
    for target in recipe.targets:
        for option_set in recipe.option_sets_for(target):
            wanted = recipe.build(target, option_set)
            sources = sources or _sources_of(wanted.programs)  # Every build has the same.
            if not (made := present.pop(wanted.id, None)):
                yield f"{wanted.id} is missing, and {recipe.path} lists it"
            elif changed := _differences(made, wanted, sources):
                yield f"{made.id} differs from {recipe.path} in its {changed}; build it again"
            else:
                yield from (f"{made.id}: {over}" for over in overruns(made, dict(wanted.budget)))
    for build_id in present:
        yield f"{build_id} is not a build of {recipe.path}; delete its folder, or list it there"


def _differences(made: Manifest, wanted: Build, sources: _Sources) -> str:
    agreements = {
        "version": made.version == wanted.version,
        "target": list(map(_identity, [made.target, *made.variants]))
        == list(map(_identity, [wanted.target, *wanted.target.variants])),
        "options": made.options == wanted.options.given(),
        "kernels": {each.name: (each.spec, each.options) for each in made.kernels}
        == {each.name: (dump_spec(each.spec), each.options.given()) for each in wanted.kernels},
        "programs": {each.name: each.options for each in made.programs}
        == {each.name: each.options.given() for each in wanted.programs}
        and _recorded_sources(made) == sources,
    }
    return " and ".join(part for part, agrees in agreements.items() if not agrees)


def _sources_of(programs: Sequence[Program]) -> _Sources:
    with TemporaryDirectory() as folder:
        for program in programs:
            write_reference(program.name, program.graph, Path(folder))
        return {p.name: [digest(Path(folder, f)) for f in _source_files(p.name)] for p in programs}


def _recorded_sources(build: Manifest) -> _Sources:
    return {p.name: [build.files.get(f) for f in _source_files(p.name)] for p in build.programs}


def _source_files(program_name: str) -> tuple[str, str]:
    """An ONNX model reaches the code only through these."""
    graph, weights, _ = reference_files(program_name)
    return graph, weights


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


def _mixtures(builds: Sequence[Manifest]) -> Iterator[str]:
    """One version is one computation on every target, with one header for each option set."""
    first_of_set: dict[str, Manifest] = {}
    compiled = [build for build in builds if not build.error]
    for build in compiled:
        peer = first_of_set.setdefault(build.id.rpartition("/")[2], build)
        comparisons: list[tuple[str, Manifest, Callable[[Manifest], object]]] = [
            ("kernels", compiled[0], lambda b: {each.name: each.spec for each in b.kernels}),
            ("programs or weights", compiled[0], _recorded_sources),
            ("headers", peer, lambda b: [b.files.get(b.recipe_name + e) for e in (".h", ".hpp")]),
        ]
        for part, other, facts in comparisons:
            if facts(build) != facts(other):
                yield f"{other.id} and {build.id} have different {part}; build all targets again"
                break

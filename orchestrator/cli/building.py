"""Brings builds up to date, from the cache where it can, and prints the warnings about them."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from orchestrator import manifest
from orchestrator.cli.outcome import gather
from orchestrator.errors import UsageError
from orchestrator.manifest import Manifest
from orchestrator.pipeline.cache.store import Store
from orchestrator.pipeline.request import BuildRequest, reuse
from orchestrator.recipe.build import Build
from orchestrator.recipe.model import Recipe
from orchestrator.report.console import counted, print_note, print_warning
from orchestrator.report.stale_plans import warn_of_stale_plans
from orchestrator.verify.runners.choice import RunnerChoice


def update_builds(
    recipes: Sequence[Recipe],
    builds: Sequence[Build],
    out: Path,
    choice: RunnerChoice | None,
    jobs: int | None,
    store: Store | None,
) -> list[Manifest]:
    out.mkdir(parents=True, exist_ok=True)
    requests = [BuildRequest.of(each) for each in builds]
    manifests = _reuse_all(requests, out, choice, store) if store else None
    if manifests is None:
        manifests = _build_all(requests, out, choice, jobs, store)
    _warn_of_dropped_builds(out, manifests)
    by_name = {recipe.name: recipe for recipe in recipes}
    for each in manifests:
        warn_of_stale_plans(by_name[each.recipe_name], each.id, each.stale_plans)
    return manifests


def _reuse_all(
    requests: Sequence[BuildRequest], out: Path, choice: RunnerChoice | None, store: Store
) -> list[Manifest] | None:
    """The fast path of an unchanged rebuild. Returns None at the first cache miss."""
    manifests = []
    for request in requests:
        record = reuse(request, out, choice, store)
        if record is None:
            return None
        manifests.append(record)
    print_note(f"{counted(len(manifests), 'build')} from the cache")
    return manifests


def _build_all(
    requests: Sequence[BuildRequest],
    out: Path,
    choice: RunnerChoice | None,
    jobs: int | None,
    store: Store | None,
) -> list[Manifest]:
    # This imports the workers and the compiler, which an unchanged rebuild does without.
    from orchestrator.pipeline.run import run_builds

    try:
        return gather(run_builds(requests, out, choice, jobs, store, print_note), len(requests))
    finally:
        if store:
            store.trim()


def _warn_of_dropped_builds(out: Path, manifests: Sequence[Manifest]) -> None:
    """Warns of each build below `out` that its recipe once listed and no longer does.

    A build that `--target` added from the catalog was never listed, and gets no warning.
    """
    listed = {each.recipe_name: each.recipe_builds for each in manifests}
    current = {each.id for each in manifests}.union(*listed.values())
    for recipe in listed:
        for path in sorted(out.glob(f"{recipe}/[!.]*/[!.]*/{manifest.FILE_NAME}")):
            build_id = path.parent.relative_to(out).as_posix()
            if build_id in current:
                continue
            with suppress(UsageError):
                if build_id in manifest.read(path.parent).recipe_builds:
                    print_warning(f"the recipe no longer has {build_id}; remove {path.parent}")

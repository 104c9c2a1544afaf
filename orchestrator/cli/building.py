"""Shows the progress of bringing builds up to date, and prints the warnings about them."""

from collections.abc import Sequence
from pathlib import Path

from orchestrator.cli.outcome import gather
from orchestrator.manifest import Manifest
from orchestrator.pipeline.cache.store import Store
from orchestrator.pipeline.request import BuildRequest
from orchestrator.pipeline.update import build_all, dropped_builds, reuse_all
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
    if manifests := reuse_all(requests, out, choice, store) if store else None:
        print_note(f"{counted(len(manifests), 'build')} from the cache")
    else:
        manifests = gather(build_all(requests, out, choice, jobs, store, print_note), len(requests))
    for build_id in dropped_builds(out, manifests):
        print_warning(f"the recipe no longer has {build_id}; remove {out / build_id}")
    by_name = {recipe.name: recipe for recipe in recipes}
    for each in manifests:
        warn_of_stale_plans(by_name[each.recipe_name], each.id, each.stale_plans)
    return manifests

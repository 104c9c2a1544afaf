"""From `orch build`'s arguments to manifests, by the shortest way that the cache allows."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from orchestrator import manifest
from orchestrator.cli.outcome import gather
from orchestrator.errors import UsageError
from orchestrator.manifest import Manifest
from orchestrator.pipeline.cache import selections
from orchestrator.pipeline.cache.store import Store
from orchestrator.pipeline.request import Order
from orchestrator.pipeline.reuse import reuse
from orchestrator.recipe.request import Selection
from orchestrator.report.console import counted, print_note, print_warning
from orchestrator.verify.runners.choice import RunnerChoice


def from_cache_alone(
    paths: Sequence[Path], wanted: Selection, out: Path, choice: RunnerChoice | None, store: Store
) -> list[Manifest] | None:
    """None unless the recipes are as they were, and nothing has to be compiled or run."""
    if not (selected := selections.recall(store, selections.selection_key(paths, wanted))):
        return None
    manifests = []
    for order in selected.orders:
        if not (record := reuse(order, out, choice, store)):
            return None
        manifests.append(record)
    for note in (*selected.notes, f"{counted(len(manifests), 'build')} from the cache"):
        print_note(note)
    return manifests


def from_recipes(
    paths: Sequence[Path],
    wanted: Selection,
    out: Path,
    choice: RunnerChoice | None,
    jobs: int | None,
    store: Store | None,
) -> list[Manifest]:
    from orchestrator.cli.recipes import read_recipes
    from orchestrator.pipeline.run import run_builds
    from orchestrator.recipe.selection import select
    from orchestrator.verify.runners.native import runs_natively

    with selections.watching_inputs() as inputs:
        recipes = read_recipes(list(paths))
    builds = select(recipes, wanted, runs_natively)
    if out.exists() and not out.is_dir():
        raise UsageError(f"--out {out} is a file; name a folder")
    out.mkdir(parents=True, exist_ok=True)
    orders = [Order.of(build) for build in builds]
    if store:
        notes = [note for recipe in recipes for note in recipe.notes]
        selections.remember(store, selections.selection_key(paths, wanted), inputs, orders, notes)
    try:
        return gather(run_builds(builds, out, choice, jobs, store, orders, print_note), len(builds))
    finally:
        if store:
            store.trim()


def point_out_leftovers(out: Path, manifests: Sequence[Manifest]) -> None:
    """Builds that a recipe once listed. Those of a --target that it never listed are not meant."""
    listed = {each.recipe_name: each.recipe_builds for each in manifests}
    current = {each.id for each in manifests}.union(*listed.values())
    for recipe in listed:
        for path in sorted(out.glob(f"{recipe}/[!.]*/[!.]*/{manifest.FILE_NAME}")):
            if (build_id := path.parent.relative_to(out).as_posix()) not in current:
                with suppress(UsageError):
                    if build_id in manifest.read(path.parent).recipe_builds:
                        print_warning(f"the recipe no longer has {build_id}; remove {path.parent}")

"""`orch build`"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli import flags
from orchestrator.errors import UsageError

if TYPE_CHECKING:
    from orchestrator.manifest import Manifest
    from orchestrator.pipeline.cache.store import Store
    from orchestrator.pipeline.request import BuildRequest
    from orchestrator.verify.runners.choice import RunnerChoice


def build(
    recipes: flags.Recipes = None,
    all_targets: flags.AllTargets = False,
    targets: flags.Targets = None,
    option_sets: flags.OptionSets = None,
    only: flags.Only = None,
    skip: flags.Skip = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where builds go.")] = Path("build"),
    jobs: flags.Jobs = None,
    no_verify: Annotated[bool, typer.Option("--no-verify", help="Do not run the code.")] = False,
    no_cache: Annotated[
        bool, typer.Option("--no-cache", help="Neither read nor write the cache.")
    ] = False,
    runner: flags.RunnerFlag = flags.RunnerName.AUTO,
    image: flags.Image = None,
    run_with: flags.RunWith = None,
    require_verified: flags.RequireVerified = False,
    as_json: flags.Json = False,
    summary: flags.Summary = False,
) -> None:
    """Compile, inspect and verify recipes, and print tables.

    Unless you choose targets, it builds those that this machine runs natively.
    --target, --option-set, --only and --skip can be repeated.
    """
    from orchestrator.cli.outcome import report_outcome
    from orchestrator.cli.recipes import read_recipes
    from orchestrator.pipeline.cache.store import Store, cache_folder, cache_limit_bytes
    from orchestrator.pipeline.request import BuildRequest
    from orchestrator.recipe.request import Selection
    from orchestrator.recipe.selection import select
    from orchestrator.report.stale_plans import warn_of_stale_plans
    from orchestrator.verify.runners.choice import choose_runner
    from orchestrator.verify.runners.native import runs_natively

    selection = Selection(
        all_targets,
        tuple(targets or ()),
        tuple(option_sets or ()),
        tuple(only or ()),
        tuple(skip or ()),
    )
    choice = None if no_verify else choose_runner(runner.value, image, run_with)
    store = None if no_cache else Store(cache_folder(), cache_limit_bytes())
    loaded = {recipe.name: recipe for recipe in read_recipes(recipes)}
    builds = select(list(loaded.values()), selection, runs_natively)
    if out.exists() and not out.is_dir():
        raise UsageError(f"--out {out} is a file; name a folder")
    out.mkdir(parents=True, exist_ok=True)
    requests = [BuildRequest.of(each) for each in builds]
    manifests = _reuse_all(requests, out, choice, store) if store else None
    if manifests is None:
        manifests = _build_all(requests, out, choice, jobs, store)
    _warn_of_dropped_builds(out, manifests)
    for each in manifests:
        warn_of_stale_plans(loaded[each.recipe_name], each.id, each.stale_plans)
    report_outcome(manifests, as_json, require_verified, summary)


def _reuse_all(
    requests: Sequence["BuildRequest"], out: Path, choice: "RunnerChoice | None", store: "Store"
) -> list["Manifest"] | None:
    """The fast path of an unchanged rebuild. Returns None at the first cache miss."""
    from orchestrator.pipeline.request import reuse
    from orchestrator.report.console import counted, print_note

    manifests = []
    for request in requests:
        record = reuse(request, out, choice, store)
        if record is None:
            return None
        manifests.append(record)
    print_note(f"{counted(len(manifests), 'build')} from the cache")
    return manifests


def _build_all(
    requests: Sequence["BuildRequest"],
    out: Path,
    choice: "RunnerChoice | None",
    jobs: int | None,
    store: "Store | None",
) -> list["Manifest"]:
    from orchestrator.cli.outcome import gather
    from orchestrator.pipeline.run import run_builds
    from orchestrator.report.console import print_note

    try:
        return gather(run_builds(requests, out, choice, jobs, store, print_note), len(requests))
    finally:
        if store:
            store.trim()


def _warn_of_dropped_builds(out: Path, manifests: Sequence["Manifest"]) -> None:
    """Warns of each build below `out` that its recipe once listed and no longer does.

    A build that `--target` added from the catalog was never listed, and gets no warning.
    """
    from orchestrator import manifest
    from orchestrator.report.console import print_warning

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

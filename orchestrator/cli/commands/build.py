"""`orch build`"""

import time
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli import flags
from orchestrator.errors import UsageError


def build(
    recipes: flags.Recipes = None,
    all_targets: flags.AllTargets = False,
    targets: flags.Targets = None,
    option_sets: flags.OptionSets = None,
    only: flags.Only = None,
    skip: flags.Skip = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where builds go.")] = Path("build"),
    depfile: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="List the files that were read, for Make or Ninja."),
    ] = None,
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
    from orchestrator.build_systems.depfile import (
        ALWAYS,
        check_replaceable,
        declare_up_to_date,
        library_rules,
        write_depfile,
    )
    from orchestrator.cli.building import update_builds
    from orchestrator.cli.outcome import report_outcome
    from orchestrator.cli.recipes import read_recipes
    from orchestrator.pipeline.cache.store import Store, cache_folder, cache_limit_bytes
    from orchestrator.recipe.request import Selection
    from orchestrator.recipe.selection import select
    from orchestrator.verify.runners.choice import choose_runner
    from orchestrator.verify.runners.native import runs_natively

    if depfile:
        check_replaceable(depfile)
    selection = Selection.of(
        all_targets, targets=targets, option_sets=option_sets, only=only, skip=skip
    )
    choice = None if no_verify else choose_runner(runner.value, image, run_with)
    store = None if no_cache else Store(cache_folder(), cache_limit_bytes())
    started_ns = time.time_ns()
    loaded = read_recipes(recipes)
    builds = select(loaded, selection, runs_natively)
    if out.exists() and not out.is_dir():
        raise UsageError(f"--out {out} is a file; name a folder")
    rules = library_rules(recipes, loaded, builds, out) if depfile else {}
    if depfile:
        # A failed build leaves a new library, which must not pass for up to date.
        write_depfile(depfile, {library: [ALWAYS] for library in rules})
    manifests = update_builds(loaded, builds, out, choice, jobs, store)
    report_outcome(manifests, as_json, require_verified, summary)
    if depfile:
        declare_up_to_date(depfile, rules, started_ns)

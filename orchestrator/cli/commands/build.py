"""`orch build`"""

from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli import flags


def build(
    recipes: flags.Recipes = None,
    all_targets: flags.AllTargets = False,
    targets: flags.Targets = None,
    option_sets: flags.OptionSets = None,
    only: flags.Only = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where builds go.")] = Path("build"),
    jobs: flags.Jobs = None,
    no_verify: Annotated[bool, typer.Option("--no-verify", help="Do not run the code.")] = False,
    no_cache: Annotated[
        bool, typer.Option("--no-cache", help="Neither read nor write the cache.")
    ] = False,
    runner: flags.RunnerFlag = flags.Runner.AUTO,
    image: flags.Image = None,
    run_with: flags.RunWith = None,
    require_verified: flags.RequireVerified = False,
    as_json: flags.Json = False,
) -> None:
    """Compile, inspect and verify recipes, and print tables.

    Unless you choose targets, it builds those that this machine runs natively.
    --target, --option-set and --only can be repeated.
    """
    from orchestrator.cli.building import from_cache_alone, from_recipes, point_out_leftovers
    from orchestrator.cli.outcome import conclude
    from orchestrator.pipeline.cache.store import Store, cache_folder, cache_limit_bytes
    from orchestrator.recipe.request import Selection, find_recipes
    from orchestrator.verify.runners.choice import choose_runner

    selection = Selection(
        all_targets, tuple(targets or ()), tuple(option_sets or ()), tuple(only or ())
    )
    choice = None if no_verify else choose_runner(runner.value, image, run_with)
    request = (find_recipes(recipes or []), selection, out, choice)
    store = None if no_cache else Store(cache_folder(), cache_limit_bytes())
    manifests = (store and from_cache_alone(*request, store)) or from_recipes(*request, jobs, store)
    point_out_leftovers(out, manifests)
    conclude(manifests, as_json, require_verified)

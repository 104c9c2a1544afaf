"""`orch build`"""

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
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where builds go.")] = Path("build"),
    jobs: flags.Jobs = None,
    no_verify: Annotated[bool, typer.Option("--no-verify", help="Do not run the code.")] = False,
    runner: flags.RunnerFlag = flags.Runner.AUTO,
    image: flags.Image = None,
    require_verified: flags.RequireVerified = False,
    as_json: flags.Json = False,
) -> None:
    """Compile, inspect and verify recipes, and print tables.

    Unless you choose targets, it builds those that this machine runs natively.
    --target, --option-set and --only can be repeated.
    """
    from orchestrator.cli.outcome import conclude, gather
    from orchestrator.cli.recipes import read_recipes
    from orchestrator.pipeline.run import run_builds
    from orchestrator.recipe.selection import Selection, select
    from orchestrator.verify.choice import RunnerChoice
    from orchestrator.verify.runners.native import runs_natively

    selection = Selection(
        all_targets, tuple(targets or ()), tuple(option_sets or ()), tuple(only or ())
    )
    builds = select(read_recipes(recipes), selection, runs_natively)
    if out.exists() and not out.is_dir():
        raise UsageError(f"--out {out} is a file; name a folder")
    out.mkdir(parents=True, exist_ok=True)
    choice = None if no_verify else RunnerChoice(runner.value, image)
    manifests = gather(run_builds(builds, out, choice, jobs), len(builds))
    conclude(manifests, as_json, require_verified)

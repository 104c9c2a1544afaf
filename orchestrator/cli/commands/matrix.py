"""`orch matrix`"""

import json
from typing import Annotated

import typer

from orchestrator.cli import flags
from orchestrator.errors import OrchError

_GITHUB_JOB_LIMIT = 256


def matrix(
    recipes: flags.Recipes = None,
    all_targets: flags.AllTargets = False,
    targets: flags.Targets = None,
    option_sets: flags.OptionSets = None,
    only: flags.Only = None,
    skip: flags.Skip = None,
    tag: flags.Tag = None,
    runs_on: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[GLOB=]LABEL",
            help="The runner's labels, with commas, for the targets that match; the last wins.",
        ),
    ] = None,
    max_jobs: Annotated[
        int,
        typer.Option(min=1, max=_GITHUB_JOB_LIMIT, metavar="N", help="Group targets to fit."),
    ] = _GITHUB_JOB_LIMIT,
) -> None:
    """Print a GitHub Actions matrix, with a job for each target.

    Unless you choose targets, it covers every build. Each row has a name, runs_on, args
    for `orch build` in this same folder, and the apt_packages of its emulators.
    """
    from orchestrator.recipe.load import load_recipes
    from orchestrator.recipe.request import Selection, find_recipes
    from orchestrator.recipe.selection import select
    from orchestrator.release.matrix import plan_rows
    from orchestrator.release.tags import tag_disagreements
    from orchestrator.report.actions import escape_commands_in_json

    selection = Selection.of(
        all_targets, targets=targets, option_sets=option_sets, only=only, skip=skip
    )
    loaded = load_recipes(find_recipes(recipes or []))
    builds = select(loaded, selection, runs_natively=lambda _: True)
    versions = ((build.recipe_name, build.version) for build in builds)
    if tag is not None and (problems := list(tag_disagreements(tag, versions))):
        raise OrchError("\n".join(problems))
    rows = plan_rows(builds, {recipe.name: recipe for recipe in loaded}, runs_on or [], max_jobs)
    print(escape_commands_in_json(json.dumps({"include": rows})))

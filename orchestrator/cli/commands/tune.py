"""`orch tune`"""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli import flags
from orchestrator.errors import OrchError, UsageError

if TYPE_CHECKING:
    from orchestrator.recipe.build import Build
    from orchestrator.recipe.model import Recipe
    from orchestrator.recipe.tuning import TuningFile
    from orchestrator.tuning.jobs import Job

_MOST_SECONDS = 7 * 24 * 3600


def tune(
    recipes: flags.Recipes = None,
    all_targets: flags.AllTargets = False,
    targets: flags.Targets = None,
    option_sets: flags.OptionSets = None,
    only: flags.Only = None,
    functions: Annotated[
        list[str] | None,
        typer.Option(
            "--function", metavar="GLOB", help="Only the kernels, programs or products that match."
        ),
    ] = None,
    count: Annotated[
        int, typer.Option(min=1, metavar="N", help="The size for kernels with a `runtime` one.")
    ] = 64,
    budget: Annotated[
        int,
        typer.Option(
            min=1, max=_MOST_SECONDS, metavar="SECONDS", help="The time for the whole run."
        ),
    ] = 120,
) -> None:
    """Time candidate plans natively, and write the winners to each recipe's tuning file.

    The default plan stays unless another is clearly faster. Entries written by hand are left alone.
    --target, --option-set, --only and --function can be repeated.
    """
    deadline = time.monotonic() + budget
    from orchestrator.bench.measure import check_count
    from orchestrator.cli.recipes import read_recipes
    from orchestrator.recipe.request import Selection
    from orchestrator.recipe.selection import select
    from orchestrator.report.console import print_note
    from orchestrator.verify.host import HostSystem, this_system

    if this_system() is not HostSystem.LINUX:
        raise UsageError("`orch tune` needs Linux; `orch build` uses a tuning file on any host")
    from orchestrator.tuning import file
    from orchestrator.tuning.jobs import list_jobs

    loaded = read_recipes(recipes, expects_tuning_file=False)
    selection = Selection.of(all_targets, targets=targets, option_sets=option_sets, only=only)
    # Foreign targets are selected too, so that the user is told why they are not tuned.
    builds = select(loaded, selection, lambda _: True)
    check_count(builds, count)
    selected = [each for each in loaded if any(b.recipe_name == each.name for b in builds)]
    files = file.files_of(selected)
    listed = list_jobs(builds, files, functions or [], count)
    for line in listed.left_alone:
        print_note(line)
    _warn_of_lasting_entries(selected, builds, listed.jobs)
    for recipe in selected:
        if recipe.tuning and not recipe.tuning.exists:
            file.save(recipe.tuning.path, [])
        for entry in file.remove_strays(recipe):
            print_note(f"removed the plan for {entry.function}, which no build uses")
    try:
        if listed.jobs:
            _tune_all(listed.jobs, files, deadline)
        else:
            print("Nothing to tune: only matrix products that are built for speed have candidates.")
    finally:
        _report_files(selected, files)


def _warn_of_lasting_entries(
    recipes: Sequence["Recipe"], builds: Sequence["Build"], jobs: Sequence["Job"]
) -> None:
    """Names the stale entries that tuning will not mend, of the targets that it works on."""
    from orchestrator.pipeline.compile import stale_pins
    from orchestrator.report.stale_plans import warn_of_stale_plans

    by_name = {recipe.name: recipe for recipe in recipes}
    for build in builds:
        own = [
            j
            for j in jobs
            if (j.recipe_name, j.option_set) == (build.recipe_name, build.option_set)
        ]
        cpus = {job.target.name for job in own}
        retuned = {(job.target.name, job.function) for job in own if not job.is_pinned_by_hand}
        pins = tuple(
            p for p in build.tuning if p.cpu in cpus and (p.cpu, p.function) not in retuned
        )
        stale = stale_pins(replace(build, tuning=pins))
        warn_of_stale_plans(by_name[build.recipe_name], build.id, stale)


def _tune_all(jobs: Sequence["Job"], files: Mapping[str, "TuningFile"], deadline: float) -> None:
    from orchestrator.report.console import print_note
    from orchestrator.report.progress import progress
    from orchestrator.report.tuning import describe_outcome, print_outcomes
    from orchestrator.tuning.file import cpu_name
    from orchestrator.tuning.run import LEAST_SHARE_SECONDS, Outcome, Result, run_jobs

    needed = math.ceil(LEAST_SHARE_SECONDS * sum(not job.is_pinned_by_hand for job in jobs))
    if needed > deadline - time.monotonic():
        print_note(
            f"the budget may not reach every product: they need {needed} seconds after starting "
            "up, and large ones more; raise --budget, or choose some with --function"
        )
    outcomes = {(job.build_id, job.function): Outcome(job, Result.NOT_REACHED) for job in jobs}
    try:
        with progress(len(jobs)) as advance:
            for each in run_jobs(jobs, files, deadline, print_note):
                outcomes[each.job.build_id, each.job.function] = each
                advance(describe_outcome(each))
    finally:  # Also after Ctrl-C, since what was found until then is in the files.
        print_outcomes(list(outcomes.values()), cpu_name())
    if failed := [each for each in outcomes.values() if each.error]:
        lines = [f"  {describe_outcome(each)}: {each.error}" for each in failed]
        raise OrchError("\n".join(["these products could not be tuned", *lines]))


def _report_files(recipes: Sequence["Recipe"], before: Mapping[str, "TuningFile"]) -> None:
    from orchestrator.report.console import counted, print_note, print_warning
    from orchestrator.tuning import file

    for recipe in recipes:
        now = file.load(before[recipe.name].path)
        if now != before[recipe.name]:
            print_note(f"wrote {now.path}, with {counted(len(now.entries), 'plan')}")
        if now.entries and not recipe.tuning:
            print_warning(
                f"builds use {now.path} only once you add this line to {recipe.path}: "
                f"tuning: {now.path.name}"
            )

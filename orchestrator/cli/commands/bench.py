"""`orch bench`"""

from typing import Annotated

import typer

from orchestrator.cli import flags
from orchestrator.errors import OrchError, UsageError

_NOT_NATIVE = "this machine cannot run it natively, and an emulator's time means nothing"


def bench(
    recipes: flags.Recipes = None,
    all_targets: flags.AllTargets = False,
    targets: flags.Targets = None,
    option_sets: flags.OptionSets = None,
    only: flags.Only = None,
    count: Annotated[
        int, typer.Option(min=1, metavar="N", help="The size for kernels with a `runtime` one.")
    ] = 64,
    jobs: flags.Jobs = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of tables.")] = False,
) -> None:
    """Time each kernel and program natively, against the CPU's peak and plain C loops.

    Targets that this machine cannot run are left out: an emulator is never timed.
    """
    from orchestrator.bench.measure import as_run_here, check_count, time_builds
    from orchestrator.bench.results import LeftOut, Timings
    from orchestrator.cli.outcome import gather
    from orchestrator.cli.recipes import read_recipes
    from orchestrator.manifest import Status
    from orchestrator.pipeline.request import BuildRequest
    from orchestrator.pipeline.run import run_builds
    from orchestrator.pipeline.temporary import temporary_folder
    from orchestrator.recipe.request import Selection
    from orchestrator.recipe.selection import select
    from orchestrator.report.bench import print_timings
    from orchestrator.report.progress import progress
    from orchestrator.verify.host import HostSystem, this_system
    from orchestrator.verify.runners.choice import RunnerChoice
    from orchestrator.verify.runners.native import runs_natively

    if this_system() is not HostSystem.LINUX:
        raise UsageError("timing needs Linux; `orch build` and `orch verify` work here")
    selection = Selection(
        all_targets, tuple(targets or ()), tuple(option_sets or ()), tuple(only or ())
    )
    # Foreign targets are selected too, so that the user is told why they are not timed.
    selected = select(read_recipes(recipes), selection, lambda _: True)
    builds = [build for build in selected if runs_natively(build.target)]
    foreign = [build for build in selected if not runs_natively(build.target)]
    if not builds:
        names = ", ".join(dict.fromkeys(build.target.name for build in foreign))
        raise UsageError(
            f"nothing to time: this machine cannot run {names} natively, and an emulator's time "
            "means nothing; name another target with --target (`orch doctor` shows which run here)"
        )
    check_count(builds, count)
    requests = [BuildRequest.of(build) for build in builds]
    with temporary_folder() as root:
        # The timer loads the code into this process, so it is verified in a worker first.
        results = run_builds(requests, root, RunnerChoice("native"), jobs)
        made = list(map(as_run_here, builds, gather(results, len(builds))))
        passed = [(build, m) for build, m in made if m.verification.status is Status.PASSED]
        with progress(sum(len(manifest.functions) for _, manifest in passed)) as advance:
            timed = time_builds(passed, root, count, advance)
    timings = Timings(
        builds=timed, left_out=[LeftOut(id=b.id, reason=_NOT_NATIVE) for b in foreign]
    )
    if as_json:
        print(timings.model_dump_json(indent=2, ensure_ascii=True))
    else:
        print_timings(timings)
    if failed := [m for _, m in made if m.verification.status is not Status.PASSED]:
        lines = [f"  {m.id}: {m.verification.reason}" for m in failed]
        raise OrchError("\n".join(["these builds did not pass, and so were not timed", *lines]))

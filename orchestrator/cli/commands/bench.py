"""`orch bench`"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli import flags
from orchestrator.errors import BuildError, HostError, OrchError, UsageError

if TYPE_CHECKING:
    from orchestrator.manifest import Manifest
    from orchestrator.recipe.build import Build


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
    """Time each kernel and program natively, or count its instructions in an emulator.

    Times are set against the CPU's peak and plain C loops. An emulator is never timed.
    """
    from orchestrator.bench.count import Counting
    from orchestrator.bench.measure import as_run_here, check_count, time_builds
    from orchestrator.bench.results import LeftOut, Results
    from orchestrator.cli.recipes import read_recipes
    from orchestrator.manifest import Status
    from orchestrator.pipeline.temporary import temporary_folder
    from orchestrator.recipe.request import Selection
    from orchestrator.recipe.selection import select
    from orchestrator.report.bench import left_out_lines, print_results
    from orchestrator.report.progress import progress
    from orchestrator.report.stale_plans import warn_of_stale_plans
    from orchestrator.verify.host import HostSystem, this_system
    from orchestrator.verify.runners.choice import AUTO
    from orchestrator.verify.runners.native import runs_natively

    if this_system() is not HostSystem.LINUX:
        raise UsageError(
            "timing needs Linux, as does counting; `orch build` and `orch verify` work here"
        )
    selection = Selection.of(all_targets, targets=targets, option_sets=option_sets, only=only)
    loaded = {recipe.name: recipe for recipe in read_recipes(recipes)}
    selected = select(list(loaded.values()), selection, lambda _: True)
    native, countings, left_out = [], [], []
    for build in selected:
        if runs_natively(build.target):
            native.append(build)
            continue
        try:
            countings.append(Counting(build, count))
        except HostError as error:
            left_out.append(LeftOut(id=build.id, reason=str(error)))
    if not native and not countings:
        lines = [f"  {line}" for line in left_out_lines(left_out)]
        raise UsageError("\n".join(["nothing to time or count", *lines]))
    emulated = [each.build for each in countings]
    check_count([*native, *emulated], count)

    counts = []
    with temporary_folder() as root:
        # The timer loads the code into this process, so it is verified in a worker first.
        to_time = _build(native, root, "native", jobs)
        to_count = _build(emulated, root, AUTO, jobs)
        for each in (*to_time, *to_count):
            warn_of_stale_plans(loaded[each.recipe_name], each.id, each.stale_plans)
        made = list(map(as_run_here, native, to_time))
        passed = [(build, m) for build, m in made if m.verification.status is Status.PASSED]
        failures = {
            m.id: m.verification.reason
            for _, m in made
            if m.verification.status is not Status.PASSED
        }
        with progress(sum(len(m.functions) for _, m in passed) + len(countings)) as advance:
            timed = time_builds(passed, root, count, advance)
            for counting, manifest in zip(countings, to_count, strict=True):
                try:
                    counts.append(counting.run(root / manifest.id, manifest))
                except HostError as error:
                    left_out.append(LeftOut(id=manifest.id, reason=str(error)))
                except BuildError as error:
                    failures[manifest.id] = str(error)
                advance(f"{manifest.id}: count")
    results = Results(builds=timed, counts=counts, left_out=left_out)
    if as_json:
        print(results.model_dump_json(indent=2, ensure_ascii=True))
    else:
        print_results(results)
    if failures:
        lines = [f"  {build_id}: {reason}" for build_id, reason in failures.items()]
        heading = "these builds did not pass, and so were not timed or counted"
        raise OrchError("\n".join([heading, *lines]))
    if not timed and not counts:
        raise OrchError("every build was left out")


def _build(
    builds: Sequence["Build"], root: Path, runner: str, jobs: int | None
) -> list["Manifest"]:
    """Builds below `root`, and verifies with this runner."""
    from orchestrator.cli.outcome import gather
    from orchestrator.pipeline.request import BuildRequest
    from orchestrator.pipeline.run import run_builds
    from orchestrator.verify.runners.choice import RunnerChoice

    if not builds:
        return []
    requests = [BuildRequest.of(build) for build in builds]
    return gather(run_builds(requests, root, RunnerChoice(runner), jobs), len(builds))

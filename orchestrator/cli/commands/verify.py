"""`orch verify`"""

from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli import flags
from orchestrator.errors import OrchError, UsageError


def verify(
    root: Annotated[
        Path, typer.Argument(metavar="DIR", help="The output folder, or any folder below it.")
    ] = Path("build"),
    jobs: flags.Jobs = None,
    runner: flags.RunnerFlag = flags.RunnerName.AUTO,
    image: flags.Image = None,
    run_with: flags.RunWith = None,
    require_verified: flags.RequireVerified = False,
    as_json: flags.Json = False,
    summary: flags.Summary = False,
) -> None:
    """Check existing builds again; no recipe is needed."""
    from orchestrator.cli.outcome import gather, report_outcome
    from orchestrator.manifest import find_builds, read_each
    from orchestrator.pipeline.run import run_verifications
    from orchestrator.report.console import print_error, print_note
    from orchestrator.verify.runners.choice import choose_runner

    folders = find_builds(root)
    choice = choose_runner(runner.value, image, run_with)
    builds, broken = read_each(folders)
    try:
        if builds:
            manifests = gather(run_verifications(builds, choice, jobs, print_note), len(builds))
            report_outcome(manifests, as_json, require_verified, summary)
    except OrchError as error:
        if not broken:
            raise
        print_error(error)
    if broken:
        raise UsageError("\n".join(broken.values()))

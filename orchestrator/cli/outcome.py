"""How `build` and `verify` end: progress, then the results, then the exit status."""

import sys
from contextlib import closing
from typing import TYPE_CHECKING

from orchestrator.agreement import disagreements
from orchestrator.errors import OrchError
from orchestrator.manifest import Manifest, Status, dump_builds
from orchestrator.report.actions import escape_commands_in_json
from orchestrator.report.forced_tiles import warn_of_tiles
from orchestrator.report.tables import print_builds

if TYPE_CHECKING:
    from orchestrator.pipeline.run import Results


def gather(results: "Results", total: int) -> list[Manifest]:
    """Shows progress, and returns the manifests in the order of their builds."""
    from orchestrator.report.progress import progress

    finished = {}
    with progress(total) as advance, closing(results):
        for position, manifest in results:
            finished[position] = manifest
            advance(f"{manifest.id}: {manifest.verification.status}")
    return [finished[position] for position in range(total)]


def report_outcome(
    manifests: list[Manifest], as_json: bool, require_verified: bool, summary: bool = False
) -> None:
    """Prints the results. Raises an OrchError if the command must fail."""
    if as_json:
        print(escape_commands_in_json(dump_builds(manifests)))
    else:
        print_builds(manifests, summary=summary)
    warn_of_tiles(manifests)
    accepted = {Status.PASSED} if require_verified else {Status.PASSED, Status.NOT_RUN}
    problems = []
    rejected = [m for m in manifests if m.error or m.verification.status not in accepted]
    if rejected:
        problems += [f"{len(rejected)} of {len(manifests)} builds did not pass"]
        # On a terminal the report has just shown the reasons, so they are not repeated.
        if as_json or not (sys.stdout.isatty() and sys.stderr.isatty()):
            problems += [
                f"  {m.id}: {m.verification.status}: {m.verification.explanation}" for m in rejected
            ]
    problems += disagreements(manifests)
    if problems:
        raise OrchError("\n".join(problems))

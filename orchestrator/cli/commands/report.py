"""`orch report`"""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli import flags
from orchestrator.errors import UsageError

if TYPE_CHECKING:
    from orchestrator.manifest import Manifest


class OutputFormat(StrEnum):
    TABLE = "table"
    MARKDOWN = "markdown"
    JSON = "json"


def report(
    root: Annotated[
        Path, typer.Argument(metavar="DIR", help="The output folder, or any folder below it.")
    ] = Path("build"),
    output_format: Annotated[
        OutputFormat,
        typer.Option("--format", help="json prints the manifests.", **flags.one_of(OutputFormat)),
    ] = OutputFormat.TABLE,
    baseline_paths: Annotated[
        list[Path] | None,
        typer.Option(
            "--baseline",
            metavar="PATH",
            help="Earlier builds, a release's folder or an archive; shows what has changed since.",
        ),
    ] = None,
    all_rows: Annotated[
        bool, typer.Option("--all", help="List every kernel, also of a recipe that has many.")
    ] = False,
    summary: flags.Summary = False,
) -> None:
    """Show the figures and verdicts of existing builds.

    --baseline can be repeated.
    """
    from orchestrator.manifest import dump_builds, find_builds, read_each
    from orchestrator.report import markdown
    from orchestrator.report.actions import escape_commands_in_json
    from orchestrator.report.baseline import read_baseline
    from orchestrator.report.changes import print_changes
    from orchestrator.report.forced_tiles import warn_of_tiles
    from orchestrator.report.tables import print_builds

    if baseline_paths and output_format is OutputFormat.JSON:
        raise UsageError("--baseline needs --format table or markdown; json is the manifests alone")
    if baseline_paths and root.is_file():
        raise UsageError(f"{root} is not a folder of builds; give each archive its own --baseline")
    builds, broken = read_each(find_builds(root))
    manifests = [_failed_if_changed(folder, build) for folder, build in builds.items()]
    changes = None
    remarks: list[str] = []
    if baseline_paths:
        baseline = read_baseline(baseline_paths)
        changes, remarks = baseline.compare(manifests, broken)
        broken |= baseline.broken
    if manifests and output_format is OutputFormat.JSON:
        print(escape_commands_in_json(dump_builds(manifests)))
    elif manifests and output_format is OutputFormat.MARKDOWN:
        print(markdown.render(manifests, changes, remarks, summary))
    elif manifests:
        if changes is not None:
            print_changes(changes, remarks)
        print_builds(manifests, all_rows, summary)
        warn_of_tiles(manifests)
    if broken:
        raise UsageError("\n".join(broken.values()))


def _failed_if_changed(folder: Path, build: "Manifest") -> "Manifest":
    from orchestrator.manifest import Status, Verification, changed_files

    if changed := changed_files(folder, build):
        reason = f"missing or changed since the build: {', '.join(changed)}; run `orch build`"
        return build.refuted(Verification(status=Status.FAILED, reason=reason))
    return build

"""`orch report`"""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli.flags import one_of
from orchestrator.errors import UsageError

if TYPE_CHECKING:
    from orchestrator.manifest import Manifest
    from orchestrator.report.changes import Change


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
        typer.Option("--format", help="json prints the manifests.", **one_of(OutputFormat)),
    ] = OutputFormat.TABLE,
    baseline: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Earlier builds; shows what grew and shrank since."),
    ] = None,
    all_rows: Annotated[
        bool, typer.Option("--all", help="List every kernel, also of a recipe that has many.")
    ] = False,
) -> None:
    """Show the figures and verdicts of existing builds."""
    from orchestrator.manifest import find_builds, read_each
    from orchestrator.report.changes import compare

    if baseline and output_format is OutputFormat.JSON:
        raise UsageError("--baseline needs --format table or markdown; json is the manifests alone")
    builds, broken = read_each(find_builds(root))
    manifests = [_failed_if_changed(folder, build) for folder, build in builds.items()]
    changes = None
    if baseline:
        earlier, broken_earlier = read_each(find_builds(baseline))
        broken |= broken_earlier
        # A build whose manifest is broken on one side must not show as added or removed.
        unknown = {"/".join(folder.resolve().parts[-3:]) for folder in broken}
        changes = compare(
            [build for build in earlier.values() if build.id not in unknown],
            [build for build in manifests if build.id not in unknown],
        )
    if manifests:
        _print(manifests, changes, output_format, all_rows)
    if broken:
        raise UsageError("\n".join(broken.values()))


def _failed_if_changed(folder: Path, build: "Manifest") -> "Manifest":
    from orchestrator.manifest import Status, Verification, changed_files

    if changed := changed_files(folder, build):
        reason = f"missing or changed since the build: {', '.join(changed)}; run `orch build`"
        return build.refuted(Verification(status=Status.FAILED, reason=reason))
    return build


def _print(
    manifests: list["Manifest"],
    changes: "list[Change] | None",
    output_format: OutputFormat,
    all_rows: bool,
) -> None:
    from orchestrator.manifest import dump_builds
    from orchestrator.report import markdown
    from orchestrator.report.actions import escape_commands_in_json
    from orchestrator.report.changes import print_changes
    from orchestrator.report.tables import print_builds

    if output_format is OutputFormat.JSON:
        print(escape_commands_in_json(dump_builds(manifests)))
    elif output_format is OutputFormat.MARKDOWN:
        print(markdown.render(manifests, changes))
    else:
        print_builds(manifests, all_rows)
        if changes is not None:
            print_changes(changes)

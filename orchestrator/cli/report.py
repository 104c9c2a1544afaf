"""`orch report`"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli.flags import one_of
from orchestrator.errors import UsageError


class Format(StrEnum):
    TABLE = "table"
    MARKDOWN = "markdown"
    JSON = "json"


def report(
    root: Annotated[
        Path, typer.Argument(metavar="DIR", help="The output folder, or any folder below it.")
    ] = Path("build"),
    form: Annotated[
        Format, typer.Option("--format", help="json prints the manifests.", **one_of(Format))
    ] = Format.TABLE,
    baseline: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Earlier builds; shows what grew and shrank since."),
    ] = None,
    all_rows: Annotated[
        bool, typer.Option("--all", help="List every kernel, also of a recipe that has many.")
    ] = False,
) -> None:
    """Show the figures and verdicts of existing builds."""
    from orchestrator import manifest
    from orchestrator.report import markdown
    from orchestrator.report.actions import defused_json
    from orchestrator.report.changes import compare, print_changes
    from orchestrator.report.tables import print_builds

    if baseline and form is Format.JSON:
        raise UsageError("--baseline needs --format table or markdown; json is the manifests alone")
    manifests = []
    for folder in manifest.find_builds(root):
        build = manifest.read(folder)
        if changed := manifest.changed_files(folder, build):
            reason = f"missing or changed since the build: {', '.join(changed)}; run `orch build`"
            build = build.refuted(
                manifest.Verification(status=manifest.Status.FAILED, reason=reason)
            )
        manifests.append(build)
    changes = None
    if baseline:
        changes = compare([*map(manifest.read, manifest.find_builds(baseline))], manifests)
    if form is Format.JSON:
        print(defused_json(manifest.dump_builds(manifests)))
    elif form is Format.MARKDOWN:
        print(markdown.render(manifests, changes))
    else:
        print_builds(manifests, all_rows)
        if changes is not None:
            print_changes(changes)

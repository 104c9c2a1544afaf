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
    from orchestrator.manifest import find_builds, read_each
    from orchestrator.report.changes import compare

    if baseline and form is Format.JSON:
        raise UsageError("--baseline needs --format table or markdown; json is the manifests alone")
    builds, broken = read_each(find_builds(root))
    manifests = [_as_it_stands(folder, build) for folder, build in builds.items()]
    changes = None
    if baseline:
        earlier, broken_earlier = read_each(find_builds(baseline))
        broken |= broken_earlier
        # A build that one side cannot describe was neither added nor removed.
        unknown = {"/".join(folder.resolve().parts[-3:]) for folder in broken}
        changes = compare(
            [build for build in earlier.values() if build.id not in unknown],
            [build for build in manifests if build.id not in unknown],
        )
    if manifests:
        _print(manifests, changes, form, all_rows)
    if broken:
        raise UsageError("\n".join(broken.values()))


def _as_it_stands(folder: Path, build: "Manifest") -> "Manifest":
    from orchestrator.manifest import Status, Verification, changed_files

    if changed := changed_files(folder, build):
        reason = f"missing or changed since the build: {', '.join(changed)}; run `orch build`"
        return build.refuted(Verification(status=Status.FAILED, reason=reason))
    return build


def _print(
    manifests: list["Manifest"], changes: "list[Change] | None", form: Format, all_rows: bool
) -> None:
    from orchestrator.manifest import dump_builds
    from orchestrator.report import markdown
    from orchestrator.report.actions import defused_json
    from orchestrator.report.changes import print_changes
    from orchestrator.report.tables import print_builds

    if form is Format.JSON:
        print(defused_json(dump_builds(manifests)))
    elif form is Format.MARKDOWN:
        print(markdown.render(manifests, changes))
    else:
        print_builds(manifests, all_rows)
        if changes is not None:
            print_changes(changes)

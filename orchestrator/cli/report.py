"""`orch report`"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"


def report(
    root: Annotated[
        Path, typer.Argument(metavar="DIR", help="The output folder, or any folder below it.")
    ] = Path("build"),
    form: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="json prints the manifests.")
    ] = Format.TABLE,
    all_rows: Annotated[
        bool, typer.Option("--all", help="List every kernel, also of a recipe that has many.")
    ] = False,
) -> None:
    """Show the figures and verdicts of existing builds."""
    from orchestrator import manifest
    from orchestrator.report.tables import print_builds

    manifests = []
    for folder in manifest.find_builds(root):
        build = manifest.read(folder)
        if changed := manifest.changed_files(folder, build):
            reason = f"missing or changed since the build: {', '.join(changed)}; run `orch build`"
            build = build.refuted(
                manifest.Verification(status=manifest.Status.FAILED, reason=reason)
            )
        manifests.append(build)
    if form is Format.JSON:
        print(manifest.dump_builds(manifests))
    else:
        print_builds(manifests, all_rows)

"""`orch init`"""

import sys
from pathlib import Path
from typing import Annotated

import typer


def init(
    project: Annotated[
        Path, typer.Argument(metavar="DIR", help="Where the recipes/ folder goes.")
    ] = Path(),
    model: Annotated[
        Path | None,
        typer.Option(
            "--from", metavar="MODEL", help="Write one recipe, for this ONNX or TFLite file."
        ),
    ] = None,
) -> None:
    """Write starter recipes; files that exist are kept."""
    from orchestrator.recipe.starter import write_starters
    from orchestrator.report.console import print_warning

    for path, is_new, warning in write_starters(project, model):
        print(f"wrote {path}" if is_new else f"kept {path}, which exists", file=sys.stderr)
        if warning:
            print_warning(f"{path}: {warning}")
    where = "" if project == Path() else f" in {project}"
    print(f"Next{where}: orch build --all-targets", file=sys.stderr)

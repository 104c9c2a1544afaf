"""`orch init`"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.errors import UsageError

if TYPE_CHECKING:
    from orchestrator.release.origin import Origin


def init(
    project: Annotated[
        Path, typer.Argument(metavar="DIR", help="Where the recipes/ folder goes.")
    ] = Path(),
    model: Annotated[
        Path | None,
        typer.Option(
            "--from", metavar="MODEL", help="Write one recipe, for this ONNX, TFLite or NAM file."
        ),
    ] = None,
    github: Annotated[
        bool, typer.Option("--github", help="Write workflows for pull requests and for tags.")
    ] = False,
    uses: Annotated[
        str | None,
        typer.Option(
            metavar="OWNER/REPO@REF",
            help="The orch that the workflows call. Default: the URL it was installed from.",
        ),
    ] = None,
) -> None:
    """Write starter recipes, and GitHub workflows; files that exist are kept.

    With --github, a project that has recipes gets no starters.
    """
    from orchestrator.recipe.request import DEFAULT_FOLDER, recipes_in
    from orchestrator.recipe.starter import write_starters
    from orchestrator.release.origin import installed_origin, parse_origin
    from orchestrator.report.console import print_warning

    if uses is not None and not github:
        raise UsageError("--uses is for the workflows; give --github too")
    origin = None if uses is None else parse_origin(uses)
    if model or not github or not recipes_in(project / DEFAULT_FOLDER):
        for path, is_new, warning in write_starters(project, model):
            _tell(path, is_new)
            if warning:
                print_warning(f"{path}: {warning}")
    if github:
        _write_workflows(project, model, origin or installed_origin())
    where = "" if project == Path() else f" in {project}"
    print(f"Next{where}: orch build --all-targets", file=sys.stderr)
    if github:
        print("Then commit; to release, push the recipes' version as a tag vX.Y.Z", file=sys.stderr)


def _write_workflows(project: Path, model: Path | None, origin: "Origin | None") -> None:
    from orchestrator.recipe.starter import write_new
    from orchestrator.release.workflows import FOLDER, PLACEHOLDER, layout_warnings, workflow_files
    from orchestrator.report.console import print_warning

    written = dict(write_new(project / FOLDER, workflow_files(origin or PLACEHOLDER)))
    for path, is_new in written.items():
        _tell(path, is_new)
    if origin and not all(written.values()):
        print_warning("a workflow that was kept may call another orch; delete it to get a new one")
    if not origin and any(written.values()):
        print_warning(
            "orch was not installed from a GitHub URL, so the new workflows have a placeholder "
            f"for {PLACEHOLDER.repository} and its commit; fill in each line marked TODO, or "
            "delete them and run this again with --uses OWNER/REPO@REF"
        )
    for warning in layout_warnings(project, model):
        print_warning(warning)


def _tell(path: Path, is_new: bool) -> None:
    print(f"wrote {path}" if is_new else f"kept {path}, which exists", file=sys.stderr)

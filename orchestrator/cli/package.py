"""`orch package`"""

from pathlib import Path
from typing import Annotated

import typer


def package(
    roots: Annotated[
        list[Path] | None,
        typer.Argument(metavar="DIR", help="Folders of builds, from any machine. Default: build."),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where archives go.")] = Path("dist"),
    allow_unverified: Annotated[
        list[str] | None,
        typer.Option(metavar="GLOB", help="Ship the builds with these ids even if not run."),
    ] = None,
    recipe_paths: Annotated[
        list[Path] | None,
        typer.Option(
            "--recipe", metavar="FILE", help="Require just its builds; also a folder of recipes."
        ),
    ] = None,
) -> None:
    """Make an archive of each build, SHA256SUMS and release.json.

    --allow-unverified and --recipe can be repeated.
    """
    from orchestrator.recipe.load import load_recipes
    from orchestrator.recipe.request import find_recipes
    from orchestrator.release.admission import admit
    from orchestrator.release.cautions import cautions, idle_globs
    from orchestrator.release.folder import write_release
    from orchestrator.release.index import CHECKSUM_FILE, INDEX_FILE
    from orchestrator.report.console import print_note, print_warning

    recipes = load_recipes(find_recipes(recipe_paths)) if recipe_paths else []
    builds = admit(roots or [Path("build")], allow_unverified or [], recipes)
    index = write_release(builds, out)
    manifests = [each.manifest for each in builds]
    for caution in cautions(manifests, recipes):
        print_warning(caution)
    for note in idle_globs(manifests, allow_unverified or []):
        print_note(note)
    for name in [*(each.archive for each in index.builds), CHECKSUM_FILE, INDEX_FILE]:
        print(out / name)

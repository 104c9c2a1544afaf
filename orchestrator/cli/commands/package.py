"""`orch package`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.errors import UsageError

if TYPE_CHECKING:
    from orchestrator.recipe.model import Recipe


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
            "--recipe",
            metavar="FILE",
            help="In place of recipes/, and require just its builds; also a folder of recipes.",
        ),
    ] = None,
    no_recipe: Annotated[
        bool, typer.Option("--no-recipe", help="Do not compare the builds with recipes/.")
    ] = False,
) -> None:
    """Make an archive of each build, SHA256SUMS and release.json.

    A build that differs from its recipe in recipes/ is refused.
    --allow-unverified and --recipe can be repeated.
    """
    from orchestrator.release.contents import archive_name
    from orchestrator.release.folder import write_release
    from orchestrator.release.index import CHECKSUM_FILE, INDEX_FILE
    from orchestrator.release.validate import validate_release
    from orchestrator.release.warnings import missing_recipes, release_warnings, unmatched_globs
    from orchestrator.report.console import print_note, print_warning

    if recipe_paths and no_recipe:
        raise UsageError("give --recipe or --no-recipe, not both")
    recipes = [] if no_recipe else _read_recipes(recipe_paths or [])
    builds = validate_release(
        roots or [Path("build")], allow_unverified or [], recipes, exact=bool(recipe_paths)
    )
    removed = write_release(builds, out)
    manifests = [each.manifest for each in builds]
    unchecked = [] if no_recipe else missing_recipes(manifests, recipes)
    for warning in (*unchecked, *release_warnings(manifests, recipes)):
        print_warning(warning)
    for note in unmatched_globs(manifests, allow_unverified or []):
        print_note(note)
    for name in removed:
        print_note(f"removed {out / name}: its version was packaged again without it")
    for name in [*map(archive_name, manifests), CHECKSUM_FILE, INDEX_FILE]:
        print(out / name)


def _read_recipes(paths: list[Path]) -> "list[Recipe]":
    from orchestrator.recipe.load import load_recipes
    from orchestrator.recipe.request import DEFAULT_FOLDER, find_recipes, recipes_in
    from orchestrator.report.console import print_note

    if paths:
        return load_recipes(find_recipes(paths))
    if not recipes_in(DEFAULT_FOLDER):  # A job that only gathers builds may have none.
        return []
    try:
        return load_recipes(find_recipes([]))
    except UsageError:
        print_note("builds are compared with recipes/, unless you give --recipe or --no-recipe")
        raise

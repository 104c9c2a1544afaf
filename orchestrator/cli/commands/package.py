"""`orch package`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli import flags
from orchestrator.errors import UsageError

if TYPE_CHECKING:
    from orchestrator.recipe.model import Recipe
    from orchestrator.release.licences import Licences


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
    skip: flags.Skip = None,
    tag: flags.Tag = None,
    licence_paths: Annotated[
        list[Path] | None,
        typer.Option(
            "--license",
            metavar="FILE",
            help="Goes in every archive. Default: this folder's LICENSE, NOTICE and the like.",
        ),
    ] = None,
    no_licence: Annotated[
        bool, typer.Option("--no-license", help="Put no licence file in the archives.")
    ] = False,
) -> None:
    """Make an archive of each build, SHA256SUMS and release.json.

    A build that differs from its recipe in recipes/ is refused. Builds for both kinds of Mac also
    make a universal library. --allow-unverified, --recipe, --skip and --license can be repeated.
    """
    from orchestrator.release.contents import archive_name
    from orchestrator.release.folder import write_release
    from orchestrator.release.index import CHECKSUM_FILE, INDEX_FILE
    from orchestrator.release.licences import Licences
    from orchestrator.release.universal import universal_libraries
    from orchestrator.release.validate import validate_release
    from orchestrator.release.warnings import missing_recipes, release_warnings, unmatched_globs
    from orchestrator.report.console import print_note, print_warning

    if recipe_paths and no_recipe:
        raise UsageError("give --recipe or --no-recipe, not both")
    if licence_paths and no_licence:
        raise UsageError("give --license or --no-license, not both")
    recipes = [] if no_recipe else _read_recipes(recipe_paths or [])
    licences = Licences({}) if no_licence else _read_licences(licence_paths or [])
    allowed, skip = allow_unverified or [], skip or []
    builds = validate_release(
        roots or [Path("build")], allowed, recipes, exact=bool(recipe_paths), skip=skip, tag=tag
    )
    universals = universal_libraries(builds)
    removed = write_release(builds, out, universals, licences.files)
    manifests = [each.manifest for each in builds]
    unchecked = [] if no_recipe else missing_recipes(manifests, recipes)
    for warning in (*licences.warnings, *unchecked, *release_warnings(manifests, recipes, skip)):
        print_warning(warning)
    for note in (*licences.notes(), *unmatched_globs(manifests, allowed)):
        print_note(note)
    for each in universals:
        if each.passed_over:
            print_note(
                f"{each.as_build.id} holds {' and '.join(m.id for m in each.manifests)}, "
                f"which run on the most Macs, and not {', '.join(each.passed_over)}"
            )
    for name in removed:
        print_note(f"removed {out / name}: its version was packaged again without it")
    packaged = [*manifests, *(each.as_build for each in universals)]
    for name in [*map(archive_name, packaged), CHECKSUM_FILE, INDEX_FILE]:
        print(out / name)


def _read_licences(paths: list[Path]) -> "Licences":
    from orchestrator.release.licences import named_licences, usual_licences

    return named_licences(paths, Path()) if paths else usual_licences(Path())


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

"""The recipes that a new project starts from."""

from collections.abc import Iterator
from pathlib import Path

from orchestrator import resources
from orchestrator.errors import UsageError
from orchestrator.recipe.request import DEFAULT_FOLDER, SUFFIXES


def write_starters(
    project: Path, model: Path | None = None
) -> Iterator[tuple[Path, bool, str | None]]:
    """Each starter's path, whether it was written (what is there already stays), and what must be
    set in it before it builds."""
    folder = project / DEFAULT_FOLDER
    starters, caution = _for_model(model, folder) if model else (_examples(), None)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        raise UsageError(f"cannot make the folder {folder}: a file is in the way") from None
    for name, content in starters.items():
        path = folder / name
        # Under the other suffix, it would be a second recipe of the same name.
        present = [twin for twin in map(path.with_suffix, SUFFIXES) if twin.exists()]
        yield (present[0], False, None) if present else (path, _create(path, content), caution)


def _examples() -> dict[str, bytes]:
    return {each.name: each.read_bytes() for each in sorted(resources.RECIPES.glob("*.yaml"))}


def _for_model(model: Path, folder: Path) -> tuple[dict[str, bytes], str | None]:
    from orchestrator.recipe.model_starter import recipe_for

    name, text, caution = recipe_for(model, folder)
    return {f"{name}.yaml": text.encode()}, caution


def _create(path: Path, content: bytes) -> bool:
    try:
        file = path.open("xb")
    except FileExistsError:
        return False
    try:
        with file:
            file.write(content)
    except BaseException:
        # The next run would keep half a recipe as the user's own.
        path.unlink()
        raise
    return True

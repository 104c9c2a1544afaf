"""The BUILD_DIR of a command that works on a single build."""

from pathlib import Path

from orchestrator.errors import UsageError

_MOST_NAMED = 12


def only_build(root: Path) -> Path:
    """The folder of the one build at or below `root`. Raises a UsageError if there are more."""
    from orchestrator.manifest import find_builds

    if root.is_file():
        raise UsageError(f"{root} is a file; name the build's folder, such as {root.parent}")
    folders = find_builds(root)
    if len(folders) > 1:
        listed = some([str(folder) for folder in folders], "\n  ")
        raise UsageError(f"{root} holds {len(folders)} builds; name one of them:\n  {listed}")
    return folders[0]


def some(names: list[str], separator: str) -> str:
    """Joins the first few names, and says how many more there are."""
    shown = names[:_MOST_NAMED]
    if len(names) > _MOST_NAMED:
        shown.append(f"and {len(names) - _MOST_NAMED} more")
    return separator.join(shown)

"""What a command line asks for: the recipe files, and the flags that select builds."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from orchestrator.errors import UsageError

DEFAULT_FOLDER = Path("recipes")
SUFFIXES = (".yaml", ".yml")


@dataclass(frozen=True)
class Selection:
    """The selection flags. By default they select the targets that this machine runs natively."""

    all_targets: bool = False
    targets: tuple[str, ...] = ()
    """Globs over target names."""
    option_sets: tuple[str, ...] = ()
    """Globs over the names of option sets."""
    only: tuple[str, ...] = ()
    """Globs over build ids."""
    skip: tuple[str, ...] = ()
    """Globs over build ids, to leave out of what the other flags select."""

    @classmethod
    def of(cls, all_targets: bool, **globs: Sequence[str] | None) -> Self:
        """From the flags. One that was not given is None."""
        return cls(all_targets, **{name: tuple(each or ()) for name, each in globs.items()})


def find_recipes(paths: Sequence[Path]) -> list[Path]:
    """The files named, and those in the folders named; by default, those in `recipes/`."""
    if missing := [str(path) for path in paths if not path.exists()]:
        raise UsageError(f"no such recipe: {', '.join(missing)}")
    found = [] if paths else _require_recipes(DEFAULT_FOLDER)
    for path in paths:
        found += _require_recipes(path) if path.is_dir() else [path]
    return list({os.path.realpath(path): path for path in found}.values())


def recipes_in(folder: Path) -> list[Path]:
    # Hidden files, such as editors' lock files, are skipped.
    return sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in SUFFIXES)


def _require_recipes(folder: Path) -> list[Path]:
    if not (found := recipes_in(folder)):
        raise UsageError(
            f"no recipes (*.yaml, *.yml) in {folder.absolute()}; name one, or run `orch init`"
        )
    return found

"""Spreads builds over the jobs of a GitHub Actions matrix."""

import json
import os
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import chain, count
from math import ceil
from pathlib import Path
from typing import TypedDict

from orchestrator.errors import UsageError
from orchestrator.fields import suggest
from orchestrator.recipe.build import Build
from orchestrator.recipe.globs import matching
from orchestrator.recipe.model import Recipe
from orchestrator.recipe.request import recipes_in
from orchestrator.release.emulators import apt_packages

DEFAULT_LABEL = "ubuntu-24.04"
MAX_ARGS_CHARACTERS = 30_000
"""Windows allows 32,767 in a command line or a variable, and Linux 131,072 in a variable."""

_Labels = tuple[str, ...]


class Row(TypedDict):
    name: str
    runs_on: str | list[str]
    """A runner must have every label of a list."""
    args: list[str]
    apt_packages: list[str]
    """The emulators that verify its builds."""


def plan_rows(
    builds: Sequence[Build], recipes: Mapping[str, Recipe], overrides: Sequence[str], max_jobs: int
) -> list[Row]:
    """Gives each target a row, or groups targets with the same labels to fit `max_jobs`.

    A row whose arguments are too long for a command line is split in half while there are jobs to
    spare. `recipes` is keyed by name, and an override is `[TARGET_GLOB=]LABELS`.
    """
    # --runs-on may name a target that --skip leaves out.
    listed = (target for recipe in recipes.values() for target in recipe.targets)
    known = [target.name for target in (*(build.target for build in builds), *listed)]
    rules = [_parse_override(text, list(dict.fromkeys(known))) for text in overrides]
    by_label: dict[_Labels, dict[str, list[Build]]] = defaultdict(lambda: defaultdict(list))
    for build in builds:
        target = build.target
        forced = [labels for glob, labels in rules if fnmatchcase(target.name, glob)]
        labels = forced[-1] if forced else (target.runs_on or DEFAULT_LABEL,)
        by_label[labels][target.name].append(build)
    size = _targets_per_row([len(targets) for targets in by_label.values()], max_jobs)
    waiting: deque[tuple[_Labels, list[Build]]] = deque()
    for labels, by_target in by_label.items():
        groups = list(by_target.values())
        for start in range(0, len(groups), size):
            waiting.append((labels, list(chain(*groups[start : start + size]))))
    rows: list[Row] = []
    taken: set[str] = set()
    while waiting:
        labels, members = waiting.popleft()
        args = _args(members, recipes)
        can_split = len(members) > 1 and len(rows) + len(waiting) + 2 <= max_jobs
        if can_split and not _fits(args):
            half = len(members) // 2
            waiting.extendleft([(labels, members[half:]), (labels, members[:half])])
            continue
        name = _unique_name(list(dict.fromkeys(build.target.name for build in members)), taken)
        runs_on = list(labels) if len(labels) > 1 else labels[0]
        packages = apt_packages(build.target for build in members)
        rows.append(Row(name=name, runs_on=runs_on, args=args, apt_packages=packages))
    return rows


def _parse_override(text: str, targets: Sequence[str]) -> tuple[str, _Labels]:
    glob, _, listed = (part.strip() for part in text.rpartition("="))
    # A workflow would write the list as [self-hosted, linux].
    unquoted = [each.strip(" \t'\"") for each in listed.strip("[]").split(",")]
    labels = tuple(label for label in unquoted if label)
    if not labels:
        raise UsageError(f"--runs-on {text!r} names no label; write LABEL or TARGET_GLOB=LABEL")
    if glob and not matching(targets, glob):
        raise UsageError(f"--runs-on {text!r} matches no target; {suggest(glob, targets)}")
    return glob or "*", labels


def _targets_per_row(targets_by_label: Sequence[int], max_jobs: int) -> int:
    if len(targets_by_label) > max_jobs:
        raise UsageError(
            f"{len(targets_by_label)} runner labels do not fit in a matrix of {max_jobs}; "
            "merge some with --runs-on, or choose fewer targets"
        )
    return next(
        size for size in count(1) if sum(ceil(n / size) for n in targets_by_label) <= max_jobs
    )


def _unique_name(targets: Sequence[str], taken: set[str]) -> str:
    """A row's name. It also names an artifact, so it must be unique even when case is ignored."""
    stem = targets[0]
    if len(targets) > 1:
        stem += f"-and-{len(targets) - 1}-more"
    name, numbers = stem, count(2)
    while name.lower() in taken:
        name = f"{stem}-{next(numbers)}"
    taken.add(name.lower())
    return name


def _args(builds: Sequence[Build], recipes: Mapping[str, Recipe]) -> list[str]:
    """The arguments for `orch build` that select exactly these builds.

    They use `--only`, because `--target` would also add a catalog target to recipes that do not
    list it. If the paths and ids are too long, folders and globs replace them.
    """
    own = {build.recipe_name: recipes[build.recipe_name] for build in builds}
    paths = [recipe.path for recipe in own.values()]
    plain = _command_words(paths, [build.id for build in builds])
    return plain if _fits(plain) else _command_words(_as_folders(paths), _as_globs(builds, own))


def _fits(args: Sequence[str]) -> bool:
    # The workflow passes them through GitHub's toJSON, which indents like this.
    return len(json.dumps(args, indent=2)) <= MAX_ARGS_CHARACTERS


def _command_words(paths: Sequence[Path], ids: Sequence[str]) -> list[str]:
    return [*map(_path_argument, paths), *(word for each in ids for word in ("--only", each))]


def _as_folders(paths: Sequence[Path]) -> list[Path]:
    """Replaces the recipes of a folder by that folder, if all of them are wanted."""
    by_folder = defaultdict(list)
    for path in paths:
        by_folder[path.parent].append(path)
    shortened = []
    for folder, wanted in by_folder.items():
        shortened += [folder] if set(wanted) == set(recipes_in(folder)) else wanted
    return shortened


def _as_globs(builds: Sequence[Build], recipes: Mapping[str, Recipe]) -> list[str]:
    """Shortens the builds' ids with `*`, for all of a target's option sets or all `recipes`."""
    by_pair = defaultdict(list)
    for build in builds:
        by_pair[build.recipe_name, build.target.name].append(build)
    recipes_by_ending = defaultdict(list)
    for (recipe, target), members in by_pair.items():
        chosen = [build.option_set for build in members]
        is_whole = set(chosen) == set(recipes[recipe].option_sets_for(members[0].target))
        for option_set in ["*"] if is_whole else chosen:
            recipes_by_ending[f"{target}/{option_set}"].append(recipe)
    return [
        f"{recipe}/{ending}"
        for ending, names in recipes_by_ending.items()
        for recipe in (["*"] if len(names) == len(recipes) else names)
    ]


def _path_argument(path: Path) -> str:
    """Makes a path relative where possible, since a job's checkout is in another place.

    A path that starts with `-` gets `./`, so that it is not read as a flag.
    """
    located = Path(os.path.realpath(path.parent), path.name)
    if path.is_absolute() and located.is_relative_to(Path.cwd()):
        path = located.relative_to(Path.cwd())
    text = path.as_posix()
    return f"./{text}" if text.startswith("-") else text

"""Spreads builds over the jobs of a GitHub Actions matrix."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import count
from math import ceil
from pathlib import Path
from typing import TypedDict

from orchestrator.errors import UsageError
from orchestrator.fields import suggest
from orchestrator.recipe.build import Build

DEFAULT_LABEL = "ubuntu-24.04"

_Labels = tuple[str, ...]


class Row(TypedDict):
    name: str
    runs_on: str | list[str]
    """A runner must have every label of a list."""
    args: list[str]


def plan_rows(
    builds: Sequence[Build], paths: Mapping[str, Path], overrides: Sequence[str], max_jobs: int
) -> list[Row]:
    """`paths` has each recipe's file by its name; an override is `[TARGET_GLOB=]LABELS`."""
    rules = [_parse_override(text, builds) for text in overrides]
    by_label: dict[_Labels, dict[str, list[Build]]] = defaultdict(lambda: defaultdict(list))
    for build in builds:
        target = build.target
        forced = [labels for glob, labels in rules if fnmatchcase(target.name, glob)]
        labels = forced[-1] if forced else (target.runs_on or DEFAULT_LABEL,)
        by_label[labels][target.name].append(build)
    size = _targets_per_row([len(targets) for targets in by_label.values()], max_jobs)
    rows: list[Row] = []
    taken: set[str] = set()
    for labels, by_target in by_label.items():
        runs_on = list(labels) if labels[1:] else labels[0]
        targets = list(by_target)
        for start in range(0, len(targets), size):
            group = targets[start : start + size]
            members = [build for target in group for build in by_target[target]]
            rows.append(Row(name=_name(group, taken), runs_on=runs_on, args=_args(members, paths)))
    return rows


def _parse_override(text: str, builds: Sequence[Build]) -> tuple[str, _Labels]:
    glob, _, listed = (part.strip() for part in text.rpartition("="))
    # A workflow would write the list as [self-hosted, linux].
    labels = tuple(filter(None, (each.strip(" \t'\"") for each in listed.strip("[]").split(","))))
    if not labels:
        raise UsageError(f"--runs-on {text!r} names no label; write LABEL or TARGET_GLOB=LABEL")
    targets = dict.fromkeys(build.target.name for build in builds)
    if glob and not any(fnmatchcase(target, glob) for target in targets):
        raise UsageError(f"--runs-on {text!r} matches no chosen target; {suggest(glob, targets)}")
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


def _name(targets: Sequence[str], taken: set[str]) -> str:
    """It names an artifact too, so it is unique whatever the case."""
    name = stem = targets[0] + (f"-and-{len(targets) - 1}-more" if targets[1:] else "")
    numbers = count(2)
    while name.lower() in taken:
        name = f"{stem}-{next(numbers)}"
    taken.add(name.lower())
    return name


def _args(builds: Sequence[Build], paths: Mapping[str, Path]) -> list[str]:
    """Ids, because `--target` would also give a catalog's target to recipes that lack it."""
    recipes = dict.fromkeys(build.recipe_name for build in builds)
    return [
        *(_portable(paths[name]) for name in recipes),
        *(word for build in builds for word in ("--only", build.id)),
    ]


def _portable(path: Path) -> str:
    """Relative where it can be, for a job has its checkout elsewhere; and never like a flag."""
    located = Path(os.path.realpath(path.parent), path.name)
    if path.is_absolute() and located.is_relative_to(Path.cwd()):
        path = located.relative_to(Path.cwd())
    text = path.as_posix()
    return f"./{text}" if text.startswith("-") else text

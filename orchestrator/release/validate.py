"""Which builds make up a release, or every reason why they cannot."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from orchestrator import manifest, names
from orchestrator.agreement import disagreements
from orchestrator.errors import OrchError, UsageError
from orchestrator.fields import Mistake
from orchestrator.manifest import FILE_NAME, Manifest, Status
from orchestrator.recipe.model import Recipe
from orchestrator.release.contents import Found, archive_name, describe
from orchestrator.release.staleness import mismatches, unlike_the_lists
from orchestrator.release.warnings import idle_globs
from orchestrator.target.triple import parse_triple


def admit(
    roots: Sequence[Path],
    allow_unverified: Sequence[str],
    recipes: Sequence[Recipe],
    exact: bool = False,
) -> list[Found]:
    """One copy of each build at or below `roots`, in the order of their ids. With `exact`, the
    builds of `recipes` must be just those that they list."""
    found, broken = [], []
    for folder in (folder for root in roots for folder in manifest.find_builds(root)):
        try:
            found.append(_read(folder))
        except UsageError as error:
            broken.append(str(error))
    copies = _grouped(found, lambda build: build.id)
    chosen = [min(same, key=_preference) for same in copies]
    builds = [each.manifest for each in chosen]
    defects = {each.folder: list(_defects(each)) for each in found}
    problems = [
        *broken,
        *(problem for own in defects.values() for problem in own),
        *(problem for same in copies for problem in _conflicts(same)),
        *_unverified(builds, allow_unverified),
        *_name_clashes(chosen),
        *disagreements(each.manifest for each in found),
        *mismatches([each for each in chosen if not defects[each.folder]], recipes),
        *unlike_the_lists(builds, recipes if exact else []),
    ]
    if problems:
        problems += idle_globs(builds, allow_unverified)
        message = "\n  ".join(["nothing was packaged:", *dict.fromkeys(problems)])
        raise UsageError(message) if broken else OrchError(message)
    return chosen


def _read(folder: Path) -> Found:
    build = manifest.read(folder)
    try:
        names.version(build.version)
        # For a CPU older than ARMv6, clang writes a version that no recipe may.
        parse_triple(re.sub(r"^armv[45]\w*", "arm", build.target.triple))
    except Mistake as mistake:
        raise UsageError(
            f"{folder / FILE_NAME} is not a valid manifest ({mistake}); "
            "`orch build` writes a new one"
        ) from None
    return Found(folder, build)


def _grouped(found: Iterable[Found], key: Callable[[Manifest], str]) -> list[list[Found]]:
    groups = defaultdict(list)
    for each in found:
        groups[key(each.manifest)].append(each)
    return [groups[name] for name in sorted(groups)]


def _preference(copy: Found) -> tuple[bool, str]:
    """A pass holds for the same bytes anywhere. The order of the folders decides nothing."""
    return copy.manifest.verification.status is not Status.PASSED, manifest.dump(copy.manifest)


def _defects(found: Found) -> Iterator[str]:
    build, place = found.manifest, f"{found.manifest.id} in {found.folder}"
    verdicts = [build.verification, *(each.verification for each in build.functions)]
    failures = [each.explanation for each in verdicts if each.status is Status.FAILED]
    if build.error or failures:
        yield f"{place} failed: {build.error or failures[0]}"
        return
    unlisted = {build.library_file, f"{build.recipe_name}.h"} - build.files.keys()
    if changed := [*manifest.changed_files(found.folder, build), *sorted(unlisted)]:
        yield f"{place}: missing or changed since the build: {', '.join(changed)}; build it again"
    elif not build.functions:
        yield f"{place}: its manifest lists no kernel and no program; build it again"
    elif not _header_has_version(found):
        yield f"{place}: its manifest's version {build.version} is not its header's; build it again"


def _header_has_version(found: Found) -> bool:
    name, version = found.manifest.recipe_name, found.manifest.version
    definition = f'#define {name.upper()}_VERSION "{version}"'
    return definition.encode() in (found.folder / f"{name}.h").read_bytes()


def _conflicts(copies: Sequence[Found]) -> Iterator[str]:
    first, *others = copies
    for other in others:
        ours, theirs = first.manifest, other.manifest
        if ours.files != theirs.files or describe(ours) != describe(theirs):
            yield f"{ours.id} differs between {first.folder} and {other.folder}; leave one out"


def _unverified(builds: Iterable[Manifest], allowed: Sequence[str]) -> Iterator[str]:
    for build in builds:
        is_allowed = any(fnmatchcase(build.id, glob) for glob in allowed)
        if build.verification.status is Status.NOT_RUN and not is_allowed:
            yield (
                f"{build.id} {_why_not_passed(build)}, "
                f"or ship it as it is with --allow-unverified {build.id}"
            )


def _why_not_passed(build: Manifest) -> str:
    """Running code again does not help where it ran and the results could not be judged."""
    functions = [each for variant in build.by_variant() for each in variant.functions]
    unchecked = {
        each.name: each.verification.explanation
        for each in functions
        if each.verification.status is Status.NOT_RUN and each.verification.runner
    }
    if not unchecked:
        return f"is not_run ({build.verification.explanation}); verify it"
    reasons = "; ".join(f"{name}: {reason}" for name, reason in unchecked.items())
    return f"is not_run: it ran, but could not be checked ({reasons}); mend that and build it again"


def _name_clashes(chosen: Iterable[Found]) -> Iterator[str]:
    """Target a-b with option set c, and target a with b-c; or names that differ only in case."""
    for same in _grouped(chosen, lambda build: archive_name(build).lower()):
        if same[1:]:
            ids = " and ".join(each.manifest.id for each in same)
            name = archive_name(same[0].manifest)
            yield f"{ids} would share the archive {name}; rename a target or an option set"

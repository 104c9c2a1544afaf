"""Finds the builds that make up a release, or gives every reason why they cannot be packaged."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from orchestrator import manifest, names
from orchestrator.agreement import disagreements
from orchestrator.errors import OrchError, UsageError
from orchestrator.fields import Mistake
from orchestrator.manifest import FILE_NAME, Manifest, Status, grouped
from orchestrator.recipe.globs import matches, require_matches
from orchestrator.recipe.model import Recipe
from orchestrator.release.contents import StoredBuild, archive_name, describe
from orchestrator.release.staleness import missing_or_unlisted, stale_builds
from orchestrator.release.tags import tag_disagreements
from orchestrator.release.universal import universal_libraries
from orchestrator.release.warnings import unmatched_globs
from orchestrator.target.triple import parse_triple


def validate_release(
    roots: Sequence[Path],
    allow_unverified: Sequence[str],
    recipes: Sequence[Recipe],
    exact: bool = False,
    skip: Sequence[str] = (),
    tag: str | None = None,
) -> list[StoredBuild]:
    """Returns one copy of each build at or below `roots`, sorted by id.

    Raises an error that lists every problem. With `exact`, the builds of each of `recipes` must be
    exactly those that it lists. A build whose id matches a glob of `skip` is neither wanted nor
    returned.
    """
    found, broken = _find(roots, recipes, skip)
    by_id = grouped(found, lambda each: each.manifest.id)
    copies = [by_id[build_id] for build_id in sorted(by_id)]
    chosen = [min(same, key=_preference) for same in copies]
    builds = [each.manifest for each in chosen]
    versions = [(each.recipe_name, each.version) for each in builds]
    defects = {each.folder: list(_defects(each)) for each in found}
    problems = [
        *broken,
        *(() if tag is None else tag_disagreements(tag, versions)),
        *(problem for own in defects.values() for problem in own),
        *(problem for same in copies for problem in _conflicts(same)),
        *_unverified(builds, allow_unverified),
        *_name_clashes(chosen),
        *disagreements(each.manifest for each in found),
        *stale_builds([each for each in chosen if not defects[each.folder]], recipes),
        *missing_or_unlisted(builds, recipes if exact else [], skip),
    ]
    if problems:
        problems += unmatched_globs(builds, allow_unverified)
        message = "\n  ".join(["nothing was packaged:", *dict.fromkeys(problems)])
        raise UsageError(message) if broken else OrchError(message)
    return chosen


def _find(
    roots: Sequence[Path], recipes: Sequence[Recipe], skip: Sequence[str]
) -> tuple[list[StoredBuild], list[str]]:
    """The builds that are not skipped, and a message for each manifest that cannot be read."""
    found, broken = [], []
    known = [build_id for recipe in recipes for build_id in recipe.build_ids]
    for folder in (folder for root in roots for folder in manifest.find_builds(root)):
        try:
            stored = _read(folder)
        except UsageError as error:
            known.append(build_id := manifest.id_of_folder(folder))
            broken += [] if matches(build_id, skip) else [str(error)]
        else:
            known += [stored.manifest.id, *stored.manifest.recipe_builds]
            found += [] if matches(stored.manifest.id, skip) else [stored]
    # A misspelt glob would ship the very build that it was meant to hold back.
    require_matches("--skip", skip, known, "build")
    if skip and not found and not broken:
        raise UsageError("--skip leaves out every build that was found")
    return found, broken


def _read(folder: Path) -> StoredBuild:
    build = manifest.read(folder)
    try:
        names.version(build.version)
        # For a CPU older than ARMv6, clang normalises the triple to one that recipes reject.
        parse_triple(re.sub(r"^armv[45]\w*", "arm", build.target.triple))
    except Mistake as mistake:
        raise UsageError(
            f"{folder / FILE_NAME} is not a valid manifest ({mistake}); "
            "`orch build` writes a new one"
        ) from None
    return StoredBuild(folder, build)


def _preference(copy: StoredBuild) -> tuple[bool, str]:
    """Sorts copies of a build: one that passed comes first, and the manifest breaks ties.

    So the choice does not depend on the order in which the folders were named.
    """
    return copy.manifest.verification.status is not Status.PASSED, manifest.dump(copy.manifest)


def _defects(found: StoredBuild) -> Iterator[str]:
    """What is wrong with one build by itself: it failed, or its files and manifest disagree."""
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


def _header_has_version(found: StoredBuild) -> bool:
    name, version = found.manifest.recipe_name, found.manifest.version
    definition = f'#define {name.upper()}_VERSION "{version}"'
    return definition.encode() in (found.folder / f"{name}.h").read_bytes()


def _conflicts(copies: Sequence[StoredBuild]) -> Iterator[str]:
    first, *others = copies
    for other in others:
        ours, theirs = first.manifest, other.manifest
        if ours.files != theirs.files or describe(ours) != describe(theirs):
            yield f"{ours.id} differs between {first.folder} and {other.folder}; leave one out"


def _unverified(builds: Iterable[Manifest], allowed: Sequence[str]) -> Iterator[str]:
    for build in builds:
        if build.verification.status is Status.NOT_RUN and not matches(build.id, allowed):
            yield (
                f"{build.id} {_why_not_passed(build)}, "
                f"or ship it as it is with --allow-unverified {build.id}"
            )


def _why_not_passed(build: Manifest) -> str:
    """Advises `orch verify`, unless the code already ran and its results could not be checked."""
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


def _name_clashes(chosen: Sequence[StoredBuild]) -> Iterator[str]:
    """Finds builds whose archives would have the same name, ignoring case.

    For example, target `a-b` with option set `c` clashes with target `a` with option set `b-c`.
    """
    universals = (each.as_build for each in universal_libraries(chosen))
    builds = [*(each.manifest for each in chosen), *universals]
    for same in grouped(builds, lambda build: archive_name(build).lower()).values():
        if len(same) > 1:
            ids, name = " and ".join(each.id for each in same), archive_name(same[0])
            yield f"{ids} would share the archive {name}; rename a target or an option set"

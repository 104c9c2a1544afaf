"""Pairs the Intel and Apple silicon builds that make a universal macOS library."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from orchestrator.errors import UsageError
from orchestrator.manifest import Manifest, Status, Verification
from orchestrator.release.contents import StoredBuild, describe, library_files, read_checked
from orchestrator.release.fat import CPU_TYPES, fat_file
from orchestrator.release.index import UNIVERSAL_TARGET
from orchestrator.target import probe
from orchestrator.target.model import Architecture
from orchestrator.target.triple import parse_triple

_MACOS = re.compile(r"\w+-apple-(macosx?|darwin)[\d.]*")


@dataclass(frozen=True)
class Universal:
    slices: Mapping[Architecture, StoredBuild]
    passed_over: Sequence[str]
    """The ids of the option set's other builds for macOS."""

    @property
    def manifests(self) -> list[Manifest]:
        return [each.manifest for each in self.slices.values()]

    @property
    def as_build(self) -> Manifest:
        """A manifest that names the archive and its CMake package. Its sizes are one slice's."""
        first = self.manifests[0]
        target = first.target.model_copy(update={"triple": "x86_64+arm64-apple-macos"})
        build_id = f"{first.recipe_name}/{UNIVERSAL_TARGET}/{first.option_set}"
        return first.model_copy(update={"id": build_id, "target": target})

    @property
    def verification(self) -> Verification:
        """It has passed only if both slices have."""
        for each in self.manifests:
            if each.verification.status is not Status.PASSED:
                reason = f"{each.id}: {each.verification.explanation}"
                return Verification(status=each.verification.status, reason=reason)
        runners = dict.fromkeys(each.verification.runner for each in self.manifests)
        return Verification(
            status=Status.PASSED,
            runner=" and ".join(filter(None, runners)) or None,
            note="each slice was run as a build of its own",
        )

    def files(self) -> dict[str, bytes]:
        """The content of each file, by its path below the archive's top folder."""
        build = self.as_build
        libraries = {
            architecture: read_checked(stored, build.library_file)
            for architecture, stored in self.slices.items()
        }
        descriptions = {
            f"share/{build.recipe_name}/{each.target.name}/kernels.json": describe(each).encode()
            for each in self.manifests
        }
        # One option set has the same headers for every target.
        headers_of = StoredBuild(next(iter(self.slices.values())).folder, build)
        return library_files(headers_of, fat_file(libraries)) | descriptions


def universal_libraries(builds: Iterable[StoredBuild]) -> list[Universal]:
    """One for each option set of a recipe that has macOS builds for both architectures."""
    by_option_set = defaultdict(list)
    for each in builds:
        if _MACOS.fullmatch(each.manifest.target.triple):
            by_option_set[each.manifest.recipe_name, each.manifest.option_set].append(each)
    return [pair for candidates in by_option_set.values() if (pair := _pair(candidates))]


def _pair(candidates: Sequence[StoredBuild]) -> Universal | None:
    slices = {}
    for architecture in CPU_TYPES:
        own = [each for each in candidates if _architecture(each.manifest) is architecture]
        if not own:
            return None
        slices[architecture] = min(own, key=_demands) if len(own) > 1 else own[0]
    others = [each.manifest.id for each in candidates if each not in slices.values()]
    return Universal(slices, others)


def _architecture(build: Manifest) -> Architecture:
    return parse_triple(build.target.triple)[0].architecture


def _demands(stored: StoredBuild) -> tuple[int, list[int], int, str]:
    """A sort key: the build that runs on the most Macs is first. More variants break a tie.

    The verdict plays no part, so that the archive is the same wherever its builds were verified.
    """
    build, target = stored.manifest, stored.manifest.target
    try:
        cpu = probe.resolve(target.name, target.triple, target.cpu, target.features)
    except probe.TargetMistakes as error:
        raise UsageError(f"this orch does not know the target of {build.id}: {error}") from None
    oldest_macos = [int(each) for each in re.findall(r"\d+", target.triple.partition("-")[2])]
    return len(cpu.enabled_features), oldest_macos, -len(build.variants), build.id

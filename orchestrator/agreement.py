"""Checks that `bit_exact` kernels and programs gave the same bits on all targets.

Verification records a digest of each one's outputs in the build's manifest. This module compares
those digests across builds.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from orchestrator.manifest import REFERENCE_FOLDER, KernelRecord, Manifest, ProgramRecord


def disagreements(builds: Iterable[Manifest]) -> Iterator[str]:
    """One message for each function whose digests differ within a recipe and an option set."""
    targets: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    definitions = defaultdict(set)
    variants = [variant for each in builds for variant in each.by_variant()]
    for build in variants:
        recipe, target, option_set = build.id.split("/")
        for each in build.functions:
            if digest := each.verification.output_digest:
                noun = "kernel" if isinstance(each, KernelRecord) else "program"
                what = f"{recipe}/*/{option_set}: {noun} {each.name}"
                targets[what][digest].append(target)
                definitions[what].add(_definition(build, each))
    for what, by_digest in targets.items():
        if len(by_digest) > 1:
            sides = " than on ".join(", ".join(each) for each in by_digest.values())
            message = f"{what} is bit_exact, but gives other bits on {sides}"
            if len(definitions[what]) > 1:
                message += "; its definition changed between these builds, so build them all again"
            yield message


def _definition(build: Manifest, function: KernelRecord | ProgramRecord) -> str:
    """Text that changes whenever the kernel's spec or the program's graph or weights do."""
    if isinstance(function, KernelRecord):
        return repr(function.spec)
    stem = f"{REFERENCE_FOLDER}/{function.name}."
    return repr([digest for name, digest in build.files.items() if name.startswith(stem)])

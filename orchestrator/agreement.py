"""Whether `bit_exact` kernels and programs gave the same bits on all targets."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from orchestrator.manifest import REFERENCE_FOLDER, KernelRecord, Manifest, ProgramRecord


def disagreements(builds: Iterable[Manifest]) -> Iterator[str]:
    """One message for each function whose digests differ within a recipe and an option set."""
    targets: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    definitions = defaultdict(set)
    for build in (variant for each in builds for variant in each.by_variant()):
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
            stale = "; its definition changed between these builds, so build them all again"
            cause = stale if len(definitions[what]) > 1 else ""
            yield f"{what} is bit_exact, but gives other bits on {sides}{cause}"


def _definition(build: Manifest, function: KernelRecord | ProgramRecord) -> str:
    if isinstance(function, KernelRecord):
        return repr(function.spec)
    stem = f"{REFERENCE_FOLDER}/{function.name}."
    return repr([digest for name, digest in build.files.items() if name.startswith(stem)])

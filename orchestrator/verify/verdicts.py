"""What a verdict proves. Light enough for the process that starts the workers."""

from collections.abc import Iterator

from orchestrator.manifest import Manifest, Status, Verification


def not_run(manifest: Manifest, reason: str) -> Manifest:
    """With no trace of earlier verdicts, on any function or variant."""
    verdict = Verification(status=Status.NOT_RUN, reason=reason)
    variants = (each.judged(verdict, {}) for each in manifest.by_variant())
    return manifest.judged(verdict, {}).with_variants(variants)


def is_conclusive(manifest: Manifest) -> bool:
    """Whether the verdict is about the build, and so overrules an earlier one. That includes code
    which ran but could not be checked. Any other `not_run` is only about this machine."""
    if manifest.verification.status is not Status.NOT_RUN:
        return True
    return any(each.runner for each in unverified(manifest))


def unverified(manifest: Manifest) -> Iterator[Verification]:
    """Each `not_run` in it. One that names a runner is of code that ran."""
    for build in (manifest, *manifest.by_variant()):
        for each in (build.verification, *(function.verification for function in build.functions)):
            if each.status is Status.NOT_RUN:
                yield each

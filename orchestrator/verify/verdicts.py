"""Questions about a manifest's verdicts.

This is apart from verifier.py so that the process that starts the workers need not import that.
"""

from collections.abc import Iterator, Mapping

from orchestrator.manifest import Manifest, Status, Verification

PassedKernels = Mapping[str, str | None]
"""Kernels whose very code and constants have passed every trial, in another library but with the
same runners. Each symbol has its `output_digest`."""


def not_run(manifest: Manifest, reason: str) -> Manifest:
    """The manifest with `not_run` in place of every verdict, on all functions and variants."""
    verdict = Verification(status=Status.NOT_RUN, reason=reason)
    variants = (each.judged(verdict, {}) for each in manifest.by_variant())
    return manifest.judged(verdict, {}).with_variants(variants)


def is_conclusive(manifest: Manifest) -> bool:
    """Whether the verdict says something about the build, and so should replace an earlier one.

    That includes code which ran but could not be fully checked. Any other `not_run` only says that
    this machine could not run it.
    """
    if manifest.verification.status is not Status.NOT_RUN:
        return True
    return any(each.runner for each in unverified(manifest))


def unverified(manifest: Manifest) -> Iterator[Verification]:
    """Every `not_run` verdict in the manifest. If one names a runner, the code did run."""
    for build in (manifest, *manifest.by_variant()):
        for each in (build.verification, *(function.verification for function in build.functions)):
            if each.status is Status.NOT_RUN:
                yield each

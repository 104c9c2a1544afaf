"""What a worker does with one build.

The compiler and the verifier are imported inside functions, so that only a run with work for
them loads them.
"""

import logging
import shutil
from contextlib import suppress
from pathlib import Path

from orchestrator import manifest
from orchestrator.errors import HostError, OrchError, UsageError, explain
from orchestrator.manifest import Manifest, Status
from orchestrator.pipeline.cache.builds import CacheEntry, record_verdict
from orchestrator.pipeline.cache.identities import kernel_identities
from orchestrator.pipeline.cache.store import Store
from orchestrator.pipeline.folder import (
    is_up_to_date,
    lock_if_writable,
    publish,
    staging_for,
    store_manifest,
)
from orchestrator.pipeline.request import BuildRequest
from orchestrator.recipe.build import Build
from orchestrator.verify.runners.choice import RunnerChoice
from orchestrator.verify.verdicts import PassedKernels, is_conclusive, not_run, unverified

# The modules that may be imported once for all workers.
COMPILER = "orchestrator.pipeline.make"
VERIFIER = "orchestrator.verify.verifier"

_WAITING = "waiting for another run in this folder"
_log = logging.getLogger(__name__)


def build_into(
    request: BuildRequest, folder: Path, choice: RunnerChoice | None, store: Store | None = None
) -> Manifest:
    """Compiles a build or takes it from the cache, verifies it, and publishes it in `folder`."""
    entry = request.cache_entry(store) if store else None
    _log.info(_WAITING)
    with staging_for(folder) as staging:
        _log.info("compiling")
        record = _compile(request.build, staging, entry)
        is_cacheable = False
        if choice:
            identities = kernel_identities(staging, record) if entry else {}
            passed = entry.read_passed(record, choice, identities) if entry else {}
            record = _verify(staging, record, choice, passed)
            is_cacheable = _is_cacheable(record, choice)
            if store:
                record_verdict(store, record)
            if entry and is_cacheable:
                entry.write_verified(record, choice, identities)
        record = request.finish(record)
        # Trouble on the host must not replace an earlier verdict on the same files by `not_run`.
        had_host_trouble = choice and not is_cacheable and not is_conclusive(record)
        if not (had_host_trouble and _has_earlier_verdict(folder, record)):
            publish(record, staging, folder)
    return record


def _has_earlier_verdict(folder: Path, record: Manifest) -> bool:
    """Whether `folder` already has the same build, with a verdict from an earlier run."""
    with suppress(UsageError):
        stored = manifest.read(folder)
        is_same_build = not_run(stored, "") == not_run(record, "")  # Apart from their verdicts.
        return is_same_build and is_conclusive(stored) and is_up_to_date(folder, stored)
    return False


def _compile(build: Build, staging: Path, entry: CacheEntry | None) -> Manifest:
    if entry and (record := entry.read_compiled()) and entry.restore(record, staging):
        return record
    from orchestrator.pipeline.make import make_build

    # A failed restore may have left a library, to which `ar` would append.
    shutil.rmtree(staging)
    record = make_build(build, staging, entry)
    if entry:
        entry.write_compiled(record, staging)
    return record


def _is_cacheable(record: Manifest, choice: RunnerChoice) -> bool:
    """Whether the same runners would reach the same verdict again.

    That holds for a pass. It holds for `not_run` if the code ran and could not be checked, or if
    no runner has the instructions that it needs.
    """
    from orchestrator.verify.verifier import is_beyond_runners

    if record.verification.status is not Status.NOT_RUN:
        return record.verification.status is Status.PASSED
    unrun = [p for p in record.by_variant() if p.verification.status is not Status.PASSED]
    return bool(unrun) and all(
        all(each.runner for each in unverified(part)) or is_beyond_runners(part, choice)
        for part in unrun
    )


def verify_again(folder: Path, choice: RunnerChoice) -> Manifest:
    """Verifies a stored build, and writes a conclusive verdict to its manifest."""
    _log.info(_WAITING)
    with lock_if_writable(folder):
        stored = manifest.read(folder)
        record = _verify(folder, stored, choice, passed={})
        if is_conclusive(record) and record != stored:
            try:
                store_manifest(record, folder)
            except OSError as error:
                kept = stored.verification.status
                _log.warning("the manifest still says %s: %s", kept, explain(error))
    return record


def _verify(
    folder: Path, record: Manifest, choice: RunnerChoice, passed: PassedKernels
) -> Manifest:
    from orchestrator.verify.verifier import verify_folder

    if record.error:
        return record.failed(record.error)
    _log.info("preparing the cases")
    try:
        return verify_folder(folder, record, choice, passed)
    except (OrchError, OSError, MemoryError):
        raise
    except Exception as error:
        # The build's code never runs in this process, so this is no fault of the build.
        raise HostError(f"orch itself, or a package that it uses, broke: {error!r}") from error

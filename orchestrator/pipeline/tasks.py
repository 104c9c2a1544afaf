"""What a worker does with one build. Only workers import the compiler and the verifier."""

import logging
import shutil
from contextlib import suppress
from pathlib import Path

from orchestrator import manifest
from orchestrator.errors import HostError, OrchError, UsageError, explain
from orchestrator.manifest import Manifest, Status
from orchestrator.pipeline.cache.builds import Slot, note_verdict
from orchestrator.pipeline.cache.store import Store
from orchestrator.pipeline.folder import (
    holds,
    lock_if_writable,
    publish,
    staging_for,
    store_manifest,
)
from orchestrator.pipeline.request import Order
from orchestrator.recipe.build import Build
from orchestrator.verify.runners.choice import RunnerChoice
from orchestrator.verify.verdicts import is_conclusive, not_run, unverified

COMPILER = "orchestrator.pipeline.make"
VERIFIER = "orchestrator.verify.verifier"

_WAITING = "waiting for another run in this folder"
_news = logging.getLogger(__name__)


def build_into(
    build: Build,
    folder: Path,
    choice: RunnerChoice | None,
    order: Order | None = None,
    store: Store | None = None,
) -> Manifest:
    order = order or Order.of(build)
    slot = Slot(store, order.key, order.architecture) if store else None
    _news.info(_WAITING)
    with staging_for(folder) as staging:
        _news.info("compiling")
        record = _compile(build, staging, slot)
        is_lasting = False
        if choice:
            record = _verify(staging, record, choice)
            is_lasting = _is_lasting(record, choice)
            if store:
                note_verdict(store, record)
            if slot and is_lasting:
                slot.keep_verdict(record, choice)
        record = order.finish(record)
        was_hindered = choice and not is_lasting and not is_conclusive(record)
        if not (was_hindered and _holds_verified(folder, record)):
            publish(record, staging, folder)
    return record


def _holds_verified(folder: Path, record: Manifest) -> bool:
    """Whether `folder` has this very build, with a verdict from an earlier run."""
    with suppress(UsageError):
        stored = manifest.read(folder)
        is_same_build = not_run(stored, "") == not_run(record, "")
        return is_same_build and is_conclusive(stored) and holds(folder, stored)
    return False


def _compile(build: Build, staging: Path, slot: Slot | None) -> Manifest:
    if slot and (record := slot.compiled()) and slot.restore(record, staging):
        return record
    from orchestrator.pipeline.make import make_build

    # What a failed restore left: `ar` would add to a library that exists.
    shutil.rmtree(staging)
    record = make_build(build, staging)
    if slot:
        slot.keep_compiled(record, staging)
    return record


def _is_lasting(record: Manifest, choice: RunnerChoice) -> bool:
    """Whether the same runners would come to the same verdict again."""
    from orchestrator.verify.verifier import is_beyond_runners

    if record.verification.status is not Status.NOT_RUN:
        return record.verification.status is Status.PASSED
    unrun = [p for p in record.by_variant() if p.verification.status is not Status.PASSED]
    return bool(unrun) and all(
        all(each.runner for each in unverified(part)) or is_beyond_runners(part, choice)
        for part in unrun
    )


def verify_again(folder: Path, choice: RunnerChoice) -> Manifest:
    _news.info(_WAITING)
    with lock_if_writable(folder):
        stored = manifest.read(folder)
        record = _verify(folder, stored, choice)
        if is_conclusive(record) and record != stored:
            try:
                store_manifest(record, folder)
            except OSError as error:
                kept = stored.verification.status
                _news.warning("the manifest still says %s: %s", kept, explain(error))
    return record


def _verify(folder: Path, record: Manifest, choice: RunnerChoice) -> Manifest:
    from orchestrator.verify.verifier import verify_folder

    if record.error:
        return record.failed(record.error)
    _news.info("preparing the cases")
    try:
        return verify_folder(folder, record, choice)
    except (OrchError, OSError, MemoryError):
        raise
    except Exception as error:
        # The build's code never runs in this process, so it is not what went wrong.
        raise HostError(f"orch itself, or a package that it uses, broke: {error!r}") from error

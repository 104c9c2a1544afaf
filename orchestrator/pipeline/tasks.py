"""What a worker does with one build. Only workers import the compiler and the verifier."""

import logging
import shutil
from pathlib import Path

from orchestrator import manifest
from orchestrator.manifest import Manifest, Status
from orchestrator.pipeline.cache.builds import Slot, note_failure
from orchestrator.pipeline.cache.store import Store
from orchestrator.pipeline.folder import publish, staging_for, store_manifest
from orchestrator.pipeline.order import Order
from orchestrator.recipe.build import Build
from orchestrator.verify.choice import RunnerChoice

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
        if choice:
            record = _verify(staging, record, choice)
            if store:
                note_failure(store, record)
            if slot and _is_lasting(record, choice):
                slot.keep_verdict(record, choice)
        record = order.finish(record)
        publish(record, staging, folder)
    return record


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
    return bool(unrun) and all(is_beyond_runners(part, choice) for part in unrun)


def verify_again(folder: Path, choice: RunnerChoice) -> Manifest:
    _news.info(_WAITING)
    with staging_for(folder) as staging:
        record = _verify(folder, manifest.read(folder), choice)
        # Changed files fail. Unchanged ones that nothing here can run keep their verdict.
        if record.verification.status is not Status.NOT_RUN:
            store_manifest(record, staging, folder)
    return record


def _verify(folder: Path, record: Manifest, choice: RunnerChoice) -> Manifest:
    from orchestrator.verify.verifier import verify_folder

    _news.info("preparing the cases")
    return record.failed(record.error) if record.error else verify_folder(folder, record, choice)

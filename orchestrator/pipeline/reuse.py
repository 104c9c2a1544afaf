"""Delivers a build from the cache, with no worker, compiler or verifier."""

from contextlib import suppress
from pathlib import Path

from orchestrator.errors import BuildError
from orchestrator.manifest import Manifest
from orchestrator.pipeline.cache.builds import Slot
from orchestrator.pipeline.cache.store import Store
from orchestrator.pipeline.folder import holds, is_staged, publish, staging_for
from orchestrator.pipeline.request import Order
from orchestrator.verify.runners.choice import RunnerChoice


def reuse(order: Order, out: Path, choice: RunnerChoice | None, store: Store) -> Manifest | None:
    """None if there is anything to compile or to run."""
    slot, folder = Slot(store, order.key, order.architecture), out / order.id
    if not (record := slot.judged(choice) if choice else slot.compiled()):
        return None
    record = order.finish(record)
    store.mark_used(record.files.values())
    # A worker will meet the same error, and fail this build alone.
    with suppress(OSError, BuildError):
        if holds(folder, record) and not is_staged(folder):
            return record
        with staging_for(folder) as staging:
            if slot.restore(record, staging):
                publish(record, staging, folder)
                return record
    return None

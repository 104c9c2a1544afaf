"""Runs many builds or verifications at once. Each ends in a manifest, whatever befalls it."""

from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from orchestrator import manifest
from orchestrator.errors import UsageError
from orchestrator.manifest import Manifest, Status, Verification
from orchestrator.pipeline import tasks
from orchestrator.pipeline.cache.store import Store
from orchestrator.pipeline.folder import publish, staging_for, store_manifest
from orchestrator.pipeline.order import Order
from orchestrator.pipeline.records import blank_manifest
from orchestrator.pipeline.reuse import reuse
from orchestrator.pipeline.workers import Failure, run_isolated
from orchestrator.recipe.build import Build
from orchestrator.verify.choice import RunnerChoice

Results = Generator[tuple[int, Manifest], None, None]
"""Each manifest as it is finished, with the position of its build."""


def run_builds(
    builds: Sequence[Build],
    out: Path,
    choice: RunnerChoice | None,
    jobs: int | None,
    store: Store | None = None,
    orders: Sequence[Order] = (),
) -> Results:
    """With no `choice`, nothing is verified. `orders` are the builds', if already known."""
    orders = orders or [Order.of(build) for build in builds]
    work, positions = [], []
    for position, (build, order) in enumerate(zip(builds, orders, strict=True)):
        if store and (record := reuse(order, out, choice, store)):
            yield position, record
        else:
            work.append(partial(tasks.build_into, build, out / build.id, choice, order, store))
            positions.append(position)
    if not work:
        return
    preload = [tasks.__name__, *([tasks.VERIFIER] if choice else [])]
    if not store or not all(store.read_record(orders[each].key) for each in positions):
        preload.append(tasks.COMPILER)
    with closing(run_isolated(work, jobs, preload)) as results:
        for index, result in results:
            if isinstance(result, Failure):
                result = _fail_build(builds[positions[index]], out, result.reason)
            yield positions[index], result


def run_verifications(folders: Sequence[Path], choice: RunnerChoice, jobs: int | None) -> Results:
    # Reading all first refuses a broken manifest before any verdict changes.
    stored = [manifest.read(folder) for folder in folders]
    work = [partial(tasks.verify_again, folder, choice) for folder in folders]
    with closing(run_isolated(work, jobs, [tasks.__name__, tasks.VERIFIER])) as results:
        for position, result in results:
            if isinstance(result, Failure):
                result = _fail_verification(stored[position], folders[position], result.reason)
            yield position, result


def _fail_build(build: Build, out: Path, reason: str) -> Manifest:
    record = blank_manifest(build).failed(reason)
    # The disk may be the very reason, which the user still hears of.
    with suppress(OSError), staging_for(out / build.id) as staging:
        publish(record, staging, out / build.id)
    return record


def _fail_verification(stored: Manifest, folder: Path, reason: str) -> Manifest:
    record = stored.refuted(Verification(status=Status.FAILED, reason=reason))
    with suppress(OSError, UsageError), staging_for(folder) as staging:
        if manifest.read(folder) == stored:
            store_manifest(record, staging, folder)
    return record

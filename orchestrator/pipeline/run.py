"""Runs many builds or verifications at once. Each ends in a manifest, whatever befalls it."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from orchestrator import manifest
from orchestrator.errors import BuildError, UsageError
from orchestrator.manifest import Manifest, Status, Verification
from orchestrator.pipeline import tasks
from orchestrator.pipeline.cache.builds import note_verdict
from orchestrator.pipeline.cache.store import Store, cache_folder
from orchestrator.pipeline.folder import (
    lock_if_writable,
    publish,
    staging_for,
    store_manifest,
    withdraw,
)
from orchestrator.pipeline.records import blank_manifest
from orchestrator.pipeline.request import Order
from orchestrator.pipeline.reuse import reuse
from orchestrator.pipeline.workers import Cause, Failure, OnWait, run_isolated
from orchestrator.recipe.build import Build
from orchestrator.verify.runners.choice import RunnerChoice
from orchestrator.verify.verdicts import not_run

Results = Generator[tuple[int, Manifest], None, None]
"""Each manifest as it is finished, with the position of its build."""
Tell = Callable[[str], None]
"""Takes a line on a build that is taking long, or has a warning."""


def run_builds(
    builds: Sequence[Build],
    out: Path,
    choice: RunnerChoice | None,
    jobs: int | None,
    store: Store | None = None,
    orders: Sequence[Order] = (),
    tell: Tell | None = None,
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
    on_wait = _naming([builds[each].id for each in positions], tell)
    with closing(run_isolated(work, jobs, preload, on_wait)) as results:
        for index, result in results:
            if isinstance(result, Failure):
                result = _fail_build(builds[positions[index]], out, result)
            yield positions[index], result


def run_verifications(
    builds: Mapping[Path, Manifest], choice: RunnerChoice, jobs: int | None, tell: Tell
) -> Results:
    folders, stored = list(builds), list(builds.values())
    on_wait = _naming([each.id for each in stored], tell)
    work = [partial(tasks.verify_again, folder, choice) for folder in folders]
    with closing(run_isolated(work, jobs, [tasks.__name__, tasks.VERIFIER], on_wait)) as results:
        for position, result in results:
            if isinstance(result, Failure):
                result = _fail_verification(stored[position], folders[position], result)
            note_verdict(Store(cache_folder()), result)
            yield position, result


def _naming(ids: Sequence[str], tell: Tell | None) -> OnWait | None:
    return (lambda index, news: tell(f"{ids[index]}: {news}")) if tell else None


def _fail_build(build: Build, out: Path, failure: Failure) -> Manifest:
    if failure.cause is Cause.HOST:
        return _unfinished(blank_manifest(build), failure.reason)
    record = blank_manifest(build).failed(failure.reason)
    folder = out / build.id
    try:
        with staging_for(folder) as staging:
            publish(record, staging, folder)
    except (OSError, BuildError):
        # The folder may be the very reason. Removing needs no room, and leaves no old `passed`.
        with suppress(OSError):
            withdraw(folder)
    return record


def _fail_verification(stored: Manifest, folder: Path, failure: Failure) -> Manifest:
    """The build's code never runs in the worker itself, so it is not what crashed one."""
    findings = [failure.reason] if failure.cause is Cause.ERROR else []
    with suppress(OSError):
        changed = manifest.changed_files(folder, stored)
        findings += [f"{name} differs from the manifest" for name in changed]
    if not findings:
        return _unfinished(stored, failure.reason)
    record = stored.refuted(Verification(status=Status.FAILED, reason="; ".join(findings)))
    with suppress(OSError, UsageError), lock_if_writable(folder):
        if manifest.read(folder) == stored:
            store_manifest(record, folder)
    return record


def _unfinished(record: Manifest, reason: str) -> Manifest:
    """Shown but never stored: the folder stays as it was. Its `error` fails the command."""
    return not_run(record, reason).model_copy(update={"error": reason})

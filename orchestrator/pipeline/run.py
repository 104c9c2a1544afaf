"""Runs many builds or verifications in parallel. Each yields a manifest, even if it crashes."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from orchestrator import manifest
from orchestrator.errors import BuildError, UsageError
from orchestrator.manifest import Manifest, Status, Verification
from orchestrator.pipeline import tasks
from orchestrator.pipeline.cache.builds import record_verdict
from orchestrator.pipeline.cache.store import Store, cache_folder
from orchestrator.pipeline.folder import (
    lock_if_writable,
    publish,
    staging_for,
    store_manifest,
    withdraw,
)
from orchestrator.pipeline.records import blank_manifest
from orchestrator.pipeline.request import BuildRequest, reuse
from orchestrator.pipeline.workers import Cause, Failure, OnMessage, run_isolated
from orchestrator.recipe.build import Build
from orchestrator.verify.runners.choice import RunnerChoice
from orchestrator.verify.verdicts import not_run

Results = Generator[tuple[int, Manifest], None, None]
"""Each manifest as it is finished, with the position of its build."""
Notify = Callable[[str], None]
"""Is called with a message about a build that is slow or has a warning."""


def run_builds(
    requests: Sequence[BuildRequest],
    out: Path,
    choice: RunnerChoice | None,
    jobs: int | None,
    store: Store | None = None,
    notify: Notify | None = None,
) -> Results:
    """Builds into `out` whatever the cache lacks. With no `choice`, nothing is verified."""
    misses = []
    for position, request in enumerate(requests):
        if store and (record := reuse(request, out, choice, store)):
            yield position, record
        else:
            misses.append(position)
    if not misses:
        return
    pending = [requests[position] for position in misses]
    work = [partial(tasks.build_into, each, out / each.build.id, choice, store) for each in pending]
    preload = [tasks.__name__]
    if choice:
        preload.append(tasks.VERIFIER)
    if not store or not all(store.read_record(each.key) for each in pending):
        preload.append(tasks.COMPILER)
    on_message = _with_build_ids([each.build.id for each in pending], notify)
    with closing(run_isolated(work, jobs, preload, on_message)) as results:
        for index, result in results:
            if isinstance(result, Failure):
                result = _fail_build(pending[index].build, out, result)
            yield misses[index], result


def run_verifications(
    builds: Mapping[Path, Manifest], choice: RunnerChoice, jobs: int | None, notify: Notify
) -> Results:
    folders, stored = list(builds), list(builds.values())
    on_message = _with_build_ids([each.id for each in stored], notify)
    work = [partial(tasks.verify_again, folder, choice) for folder in folders]
    with closing(run_isolated(work, jobs, [tasks.__name__, tasks.VERIFIER], on_message)) as results:
        for position, result in results:
            if isinstance(result, Failure):
                result = _fail_verification(stored[position], folders[position], result)
            record_verdict(Store(cache_folder()), result)
            yield position, result


def _with_build_ids(ids: Sequence[str], notify: Notify | None) -> OnMessage | None:
    """Starts each message from a task with the id of its build."""
    if notify is None:
        return None
    return lambda index, message: notify(f"{ids[index]}: {message}")


def _fail_build(build: Build, out: Path, failure: Failure) -> Manifest:
    if failure.cause is Cause.HOST:
        return _unfinished(blank_manifest(build), failure.reason)
    record = blank_manifest(build).failed(failure.reason)
    folder = out / build.id
    try:
        with staging_for(folder) as staging:
            publish(record, staging, folder)
    except (OSError, BuildError):
        # The failure may be that the folder cannot be written. Removing the old build needs no
        # disk space, and leaves no outdated `passed` behind.
        with suppress(OSError):
            withdraw(folder)
    return record


def _fail_verification(stored: Manifest, folder: Path, failure: Failure) -> Manifest:
    """The manifest to show after a verification's worker failed.

    The build's code runs in a child process, so a crash of the worker is not the build's fault.
    Only an error about the build, or a changed file, fails it.
    """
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
    """A `not_run` manifest that is shown but never stored. Its `error` fails the command."""
    return not_run(record, reason).model_copy(update={"error": reason})

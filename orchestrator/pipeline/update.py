"""Brings a folder of builds up to date, from the cache where it can.

An unchanged rebuild stops here, so the workers and the compiler are imported only when needed.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator import manifest
from orchestrator.errors import UsageError
from orchestrator.manifest import Manifest
from orchestrator.pipeline.cache.store import Store
from orchestrator.pipeline.request import BuildRequest, reuse
from orchestrator.verify.runners.choice import RunnerChoice

if TYPE_CHECKING:
    from orchestrator.pipeline.run import Results


def reuse_all(
    requests: Sequence[BuildRequest], out: Path, choice: RunnerChoice | None, store: Store
) -> list[Manifest] | None:
    """Returns None at the first cache miss."""
    manifests = []
    for request in requests:
        record = reuse(request, out, choice, store)
        if record is None:
            return None
        manifests.append(record)
    return manifests


def build_all(
    requests: Sequence[BuildRequest],
    out: Path,
    choice: RunnerChoice | None,
    jobs: int | None,
    store: Store | None,
    note: Callable[[str], None],
) -> "Results":
    """As `run_builds`, and then trims the cache to its limit."""
    from orchestrator.pipeline.run import run_builds

    try:
        yield from run_builds(requests, out, choice, jobs, store, note)
    finally:
        if store:
            store.trim()


def dropped_builds(out: Path, manifests: Sequence[Manifest]) -> Iterator[str]:
    """The id of each build below `out` that its recipe once listed and no longer does.

    A build that `--target` added from the catalog was never listed, and is not among them.
    """
    listed = {each.recipe_name: each.recipe_builds for each in manifests}
    current = {each.id for each in manifests}.union(*listed.values())
    for recipe in listed:
        for path in sorted(out.glob(f"{recipe}/[!.]*/[!.]*/{manifest.FILE_NAME}")):
            build_id = path.parent.relative_to(out).as_posix()
            if build_id in current:
                continue
            with suppress(UsageError):
                if build_id in manifest.read(path.parent).recipe_builds:
                    yield build_id

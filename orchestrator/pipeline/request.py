"""A build's cache key, and serving a build from the cache with no worker, compiler or verifier.

An unchanged rebuild stops here, so this module imports neither the workers nor the compiler.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from orchestrator.errors import BuildError
from orchestrator.manifest import Manifest
from orchestrator.pipeline.budgets import apply_budget
from orchestrator.pipeline.cache.builds import CacheEntry
from orchestrator.pipeline.cache.keys import fingerprint, installed_packages, orch_fingerprint
from orchestrator.pipeline.cache.store import Store
from orchestrator.pipeline.folder import is_staged, is_up_to_date, publish, staging_for
from orchestrator.pipeline.tools import tool_versions
from orchestrator.recipe.build import Build
from orchestrator.verify.runners.choice import RunnerChoice

# These packages write, measure or run a build's files, but are not among the manifest's tools.
_PACKAGES = ("capstone", "jinja2", "lief", "onnx", "pydantic", "tflite", "unicorn", "wasmtime")


@dataclass(frozen=True)
class BuildRequest:
    """A build with its cache key. The key hashes all weights, so it is computed only once."""

    build: Build
    key: str
    """A hash of everything that determines the build's files."""
    lineage: str
    """The same without what the recipe holds, so that it outlasts an edit."""

    @classmethod
    def of(cls, build: Build) -> "BuildRequest":
        packages = [each for each in installed_packages() if each.lower().startswith(_PACKAGES)]
        # These two fields change no compiled file, and `finish` applies them on every run.
        contents = replace(build, budget=(), recipe_builds=())
        tools = (orch_fingerprint(), tool_versions(build.programs), packages)
        return cls(build, fingerprint(contents, tools), fingerprint(build.id, build.target, tools))

    def cache_entry(self, store: Store) -> CacheEntry:
        return CacheEntry(store, self.key, self.lineage, self.build.target.architecture.value)

    def finish(self, record: Manifest) -> Manifest:
        """Applies what the key leaves out: the recipe's list of builds, and the budget."""
        listed = record.model_copy(update={"recipe_builds": list(self.build.recipe_builds)})
        return apply_budget(listed, dict(self.build.budget))


def reuse(
    request: BuildRequest, out: Path, choice: RunnerChoice | None, store: Store
) -> Manifest | None:
    """Publishes the cached build below `out`. Returns None if it must be compiled or verified."""
    entry, folder = request.cache_entry(store), out / request.build.id
    record = entry.read_verified(choice) if choice else entry.read_compiled()
    if not record:
        return None
    record = request.finish(record)
    store.mark_used(record.files.values())
    # After an error the build goes to a worker, which meets it again and fails only this build.
    with suppress(OSError, BuildError):
        if is_up_to_date(folder, record) and not is_staged(folder):
            return record
        with staging_for(folder) as staging:
            if entry.restore(record, staging):
                publish(record, staging, folder)
                return record
    return None

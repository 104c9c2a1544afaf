"""Stores compiled builds and their verdicts in the cache.

A library may pass under one runner and later fail under another. The cache therefore keeps a
history for each library: its last verdict, and how often that has changed. A cached verdict is
stored with the history of that moment, and is valid only while the history is the same.

A build that has changed can still take over the kernels that have not. For that the cache keeps,
of the last build with each id, its compiled kernels and which of them passed.
"""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orchestrator.manifest import Manifest, Status
from orchestrator.pipeline.cache.keys import fingerprint
from orchestrator.pipeline.cache.store import Store
from orchestrator.verify.runners.choice import RunnerChoice
from orchestrator.verify.runners.identity import runner_identity
from orchestrator.verify.verdicts import PassedKernels, is_conclusive

if TYPE_CHECKING:
    from orchestrator.pipeline.compile import CompiledKernels


def record_verdict(store: Store, record: Manifest) -> None:
    """Updates the library's history. A changed verdict invalidates all its cached verdicts."""
    if record.files and is_conclusive(record):
        last, status = _history(store, record), record.verification.status
        if status != last["status"]:
            changed = {"status": status, "changes": last["changes"] + 1}
            store.write_record(_history_key(record), changed)


def _history(store: Store, record: Manifest) -> Any:
    return store.read_record(_history_key(record)) or {"status": Status.PASSED, "changes": 0}


def _history_key(record: Manifest) -> str:
    """Uses the library's hash, since `orch verify` has no recipe to compute a build's key from."""
    return fingerprint("history", record.files.get(record.library_file))


@dataclass(frozen=True)
class CacheEntry:
    """One build in the cache: its manifest as compiled, its files, and a verdict for each choice
    of runner."""

    store: Store
    key: str
    lineage: str
    """The key that this build shares with its earlier versions."""
    architecture: str

    def read_compiled(self) -> Manifest | None:
        stored = self.store.read_record(self.key)
        return Manifest.model_validate(stored) if stored else None

    def read_verified(self, choice: RunnerChoice) -> Manifest | None:
        """The manifest with its verdict, if `choice` would still pick the same runner, or none."""
        stored = self._read_verdict(self.key, choice)
        return stored["manifest"] if stored else None

    def read_kernels(self) -> "CompiledKernels":
        stored = self.store.read_bytes(self.lineage)
        return pickle.loads(stored) if stored else {}

    def read_passed(
        self, record: Manifest, choice: RunnerChoice, identities: Mapping[str, str]
    ) -> PassedKernels:
        """The kernels that passed in the last version. None does once this library has failed."""
        stored = self._read_verdict(self.lineage, choice)
        if not stored or _history(self.store, record)["status"] != Status.PASSED:
            return {}
        passes = stored["passes"]
        return {symbol: passes[each] for symbol, each in identities.items() if each in passes}

    def restore(self, record: Manifest, folder: Path) -> bool:
        """Copies the build's files into `folder`. Returns False if one is missing or damaged."""
        for name in record.files:
            (folder / name).parent.mkdir(exist_ok=True)
        return all(self.store.copy_out(sha, folder / name) for name, sha in record.files.items())

    def write_compiled(self, record: Manifest, folder: Path) -> None:
        if not record.error:
            for name, digest in record.files.items():
                self.store.copy_in(digest, folder / name)
            self.store.write_record(self.key, record.model_dump(mode="json"))

    def write_kernels(self, kernels: "CompiledKernels") -> None:
        if kernels:
            self.store.write_bytes(self.lineage, pickle.dumps(kernels))

    def write_verified(
        self, record: Manifest, choice: RunnerChoice, identities: Mapping[str, str]
    ) -> None:
        """`identities` has each kernel's, by its symbol."""
        runner_identity.cache_clear()  # Verifying may have made the runner's image.
        if runner := self._runner_identity(record, choice):
            verdict = {
                "runner": runner,
                "manifest": record.model_dump(mode="json"),
                "history": _history(self.store, record),
            }
            self.store.write_record(fingerprint(self.key, choice), verdict)
            passes = {
                identities[each.symbol]: each.verification.output_digest
                for each in record.kernels
                if each.verification.status is Status.PASSED
            }
            if passes:
                verdict["passes"] = passes
                self.store.write_record(fingerprint(self.lineage, choice), verdict)

    def _read_verdict(self, key: str, choice: RunnerChoice) -> Any:
        """None unless the library's history and its runner are still the same."""
        if not (stored := self.store.read_record(fingerprint(key, choice))):
            return None
        record = stored["manifest"] = Manifest.model_validate(stored["manifest"])
        if stored["history"] != _history(self.store, record):
            return None
        return stored if stored["runner"] == self._runner_identity(record, choice) else None

    def _runner_identity(self, record: Manifest, choice: RunnerChoice) -> str | None:
        """Identifies the runners of the build and its variants. None if one of them is unknown."""
        names = {each.verification.runner or "" for each in (record, *record.by_variant())}
        found = [runner_identity(name, self.architecture, choice) for name in sorted(names)]
        return "".join(filter(None, found)) if all(found) else None

"""Compiled builds and their verdicts, in the cache."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.manifest import Manifest, Status
from orchestrator.pipeline.cache.keys import fingerprint
from orchestrator.pipeline.cache.store import Store
from orchestrator.verify.runners.choice import RunnerChoice
from orchestrator.verify.runners.identity import runner_identity
from orchestrator.verify.verdicts import is_conclusive


def note_verdict(store: Store, record: Manifest) -> None:
    """If it overturns the last verdict on this library, ends all that are kept for those bytes,
    whichever runner gave them."""
    if record.files and is_conclusive(record):
        last, status = _standing(store, record), record.verification.status
        if status != last["status"]:
            changed = {"status": status, "changes": last["changes"] + 1}
            store.write_record(_standing_key(record), changed)


def _standing(store: Store, record: Manifest) -> Any:
    """The library's last verdict, and how often it has changed."""
    return store.read_record(_standing_key(record)) or {"status": Status.PASSED, "changes": 0}


def _standing_key(record: Manifest) -> str:
    """By the bytes, since `orch verify` has no recipe from which to find a slot."""
    return fingerprint("standing", record.files.get(record.library_file))


@dataclass(frozen=True)
class Slot:
    """Where one build is kept."""

    store: Store
    key: str
    architecture: str

    def compiled(self) -> Manifest | None:
        stored = self.store.read_record(self.key)
        return Manifest.model_validate(stored) if stored else None

    def judged(self, choice: RunnerChoice) -> Manifest | None:
        """Only if `choice` would come to the very runner that ran it, or again to none."""
        if not (stored := self.store.read_record(fingerprint(self.key, choice))):
            return None
        record = Manifest.model_validate(stored["manifest"])
        if stored["standing"] != _standing(self.store, record):
            return None
        return record if stored["runner"] == self._runner(record, choice) else None

    def restore(self, record: Manifest, folder: Path) -> bool:
        """Whether `folder` now has the very bytes that `record` describes."""
        for name in record.files:
            (folder / name).parent.mkdir(exist_ok=True)
        return all(self.store.copy_out(sha, folder / name) for name, sha in record.files.items())

    def keep_compiled(self, record: Manifest, folder: Path) -> None:
        if not record.error:
            for name, digest in record.files.items():
                self.store.copy_in(digest, folder / name)
            self.store.write_record(self.key, record.model_dump(mode="json"))

    def keep_verdict(self, record: Manifest, choice: RunnerChoice) -> None:
        if runner := self._runner(record, choice):
            verdict = {"runner": runner, "manifest": record.model_dump(mode="json")}
            verdict["standing"] = _standing(self.store, record)
            self.store.write_record(fingerprint(self.key, choice), verdict)

    def _runner(self, record: Manifest, choice: RunnerChoice) -> str | None:
        """Variants may each have had another."""
        names = {each.verification.runner or "" for each in (record, *record.by_variant())}
        found = [runner_identity(name, self.architecture, choice) for name in sorted(names)]
        return "".join(filter(None, found)) if all(found) else None

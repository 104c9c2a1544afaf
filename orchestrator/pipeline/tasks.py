"""What a worker does with one build. Only workers import the compiler and the verifier."""

from pathlib import Path

from orchestrator import manifest
from orchestrator.manifest import Manifest, Status, Verification
from orchestrator.pipeline.folder import publish, staging_for, store_manifest
from orchestrator.recipe.build import Build
from orchestrator.verify.choice import RunnerChoice

COMPILER = "orchestrator.pipeline.make"
VERIFIER = "orchestrator.verify.verifier"


def build_into(build: Build, folder: Path, choice: RunnerChoice | None) -> Manifest:
    from orchestrator.pipeline.make import make_build

    with staging_for(folder) as staging:
        record = make_build(build, staging)
        if choice:
            record = _verify(staging, record, choice)
        publish(record, staging, folder)
    return record


def verify_again(folder: Path, choice: RunnerChoice) -> Manifest:
    with staging_for(folder) as staging:
        stored = manifest.read(folder)
        record = _verify(folder, stored, choice)
        if changed := manifest.changed_files(folder, stored):
            record = _disown(record, changed)
        # That nothing here can run these bytes takes nothing from a machine that did.
        if record.verification.status is not Status.NOT_RUN:
            store_manifest(record, staging, folder)
    return record


def _verify(folder: Path, record: Manifest, choice: RunnerChoice) -> Manifest:
    from orchestrator.verify.verifier import verify_folder

    return record.failed(record.error) if record.error else verify_folder(folder, record, choice)


def _disown(record: Manifest, changed: list[str]) -> Manifest:
    """Whatever ran, it was not the bytes that the manifest's hashes name."""
    reason = f"changed or missing since the build: {', '.join(changed)}"
    if record.verification.status is Status.FAILED:
        reason = f"{record.verification.reason}; {reason}"
    return record.refuted(
        Verification(status=Status.FAILED, runner=record.verification.runner, reason=reason)
    )

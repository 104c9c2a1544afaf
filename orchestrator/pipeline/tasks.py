"""What a worker does with one build. Only workers import the compiler and the verifier."""

from pathlib import Path

from orchestrator import manifest
from orchestrator.manifest import Manifest, Status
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
        record = _verify(folder, manifest.read(folder), choice)
        # Changed files fail. Unchanged ones that nothing here can run keep their verdict.
        if record.verification.status is not Status.NOT_RUN:
            store_manifest(record, staging, folder)
    return record


def _verify(folder: Path, record: Manifest, choice: RunnerChoice) -> Manifest:
    from orchestrator.verify.verifier import verify_folder

    return record.failed(record.error) if record.error else verify_folder(folder, record, choice)

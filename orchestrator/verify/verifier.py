"""From a build's folder to its verdicts."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from orchestrator.errors import OrchError
from orchestrator.manifest import Manifest, Status, Verification
from orchestrator.program.profile import clock_symbol
from orchestrator.target import probe
from orchestrator.verify.choice import RunnerChoice
from orchestrator.verify.files import read_files
from orchestrator.verify.link import link_driver
from orchestrator.verify.link.parts import Driver
from orchestrator.verify.runners.base import CannotRunError
from orchestrator.verify.runners.registry import candidates
from orchestrator.verify.session import run_subjects
from orchestrator.verify.subjects import list_subjects, require_identifiers


def verify_folder(folder: Path, manifest: Manifest, choice: RunnerChoice) -> Manifest:
    """The manifest with new verdicts. Nothing is written in `folder`."""
    differences: list[str] = []
    verdicts: dict[str, Verification] = {}
    try:
        files, differences = read_files(folder, manifest)
        verdicts = _run_library(files, manifest, choice)
        overall = _summary(verdicts).model_copy(update={"output_digest": None})
    except CannotRunError as error:
        overall = Verification(status=Status.NOT_RUN, reason=str(error))
    except OrchError as error:
        overall = Verification(status=Status.FAILED, reason=str(error))
    if not differences:
        return manifest.judged(overall, verdicts)
    # Whatever ran, it was not what the manifest describes.
    refutation = _failed_for(differences, overall)
    return manifest.judged(refutation, verdicts).refuted(refutation)


def _run_library(
    files: Mapping[str, bytes], manifest: Manifest, choice: RunnerChoice
) -> dict[str, Verification]:
    record = manifest.target
    target = probe.resolve(
        record.name, record.triple, record.cpu, tuple(record.features), record.abi
    )
    symbols, subjects = list_subjects(manifest, files, target.architecture.pointer_bytes)
    clocks = [clock_symbol(each.symbol) for each in manifest.programs if each.counters is not None]
    helpers = [symbol for symbol in manifest.undefined_symbols if symbol not in clocks]
    require_identifiers(helpers)
    obstacles = []
    try:
        with tempfile.TemporaryDirectory(prefix="orch-verify-") as scratch:
            driver = Driver(target, Path(scratch, "driver"), symbols, clocks, helpers)
            link_driver(driver, files[manifest.library_file])
            for runner in candidates(choice):
                try:
                    runner.check(target)
                    return run_subjects(runner, driver, subjects)
                except CannotRunError as error:
                    obstacles.append(f"{runner.name}: {error}")
    except OSError as error:
        obstacles.append(f"cannot work in the temporary folder: {error.strerror}")
    raise CannotRunError("; ".join(obstacles))


def _summary(verdicts: Mapping[str, Verification]) -> Verification:
    failed = [symbol for symbol, verdict in verdicts.items() if verdict.status is Status.FAILED]
    if not failed:
        for symbol, verdict in verdicts.items():
            if verdict.status is Status.NOT_RUN:
                return verdict.model_copy(update={"reason": f"{symbol}: {verdict.reason}"})
        nothing = Verification(status=Status.NOT_RUN, reason="the manifest lists no kernels")
        return next(iter(verdicts.values()), nothing)
    first = verdicts[failed[0]]
    others = f"; {len(failed) - 1} more failed" if failed[1:] else ""
    return first.model_copy(update={"reason": f"{failed[0]}: {first.reason}{others}"})


def _failed_for(differences: Sequence[str], run: Verification) -> Verification:
    found = [run.reason] if run.status is Status.FAILED and run.reason else []
    return Verification(
        status=Status.FAILED, runner=run.runner, reason="; ".join([*found, *differences])
    )

"""From a build's folder to its verdicts."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from orchestrator.errors import BuildError, OrchError
from orchestrator.manifest import Manifest, Status, Verification
from orchestrator.target import probe
from orchestrator.target.model import Target
from orchestrator.toolchain import ToolError
from orchestrator.verify.choice import RunnerChoice
from orchestrator.verify.files import read_library
from orchestrator.verify.link import link_driver
from orchestrator.verify.runners.base import CannotRunError
from orchestrator.verify.runners.registry import candidates
from orchestrator.verify.session import run_subjects
from orchestrator.verify.subjects import list_subjects


def verify_folder(folder: Path, manifest: Manifest, choice: RunnerChoice) -> Manifest:
    """The manifest with new verdicts. Nothing is written in `folder`."""
    differences: list[str] = []
    verdicts: dict[str, Verification] = {}
    try:
        library, differences = read_library(folder, manifest)
        verdicts = _run_library(library, manifest, choice)
        overall = _summary(verdicts)
    except CannotRunError as error:
        overall = Verification(status=Status.NOT_RUN, reason=str(error))
    except OrchError as error:
        overall = Verification(status=Status.FAILED, reason=str(error))
    if differences:
        overall = _failed_for(differences, overall)
        # Whatever ran, it was not what the manifest describes.
        verdicts = {s: v for s, v in verdicts.items() if v.status is not Status.PASSED}
    kernels = [
        kernel.model_copy(update={"verification": verdicts.get(kernel.symbol, overall)})
        for kernel in manifest.kernels
    ]
    return manifest.model_copy(update={"kernels": kernels, "verification": overall})


def _run_library(
    library: bytes, manifest: Manifest, choice: RunnerChoice
) -> dict[str, Verification]:
    record = manifest.target
    target = probe.resolve(
        record.name, record.triple, record.cpu, tuple(record.features), record.abi
    )
    symbols, subjects = list_subjects(manifest, target.architecture.pointer_bytes)
    obstacles = []
    try:
        with tempfile.TemporaryDirectory(prefix="orch-verify-") as scratch:
            driver = Path(scratch, "driver")
            _link(library, symbols, target, driver, manifest.undefined_symbols)
            for runner in candidates(choice):
                try:
                    runner.check(target)
                    return run_subjects(runner, target, driver, len(symbols), subjects)
                except CannotRunError as error:
                    obstacles.append(f"{runner.name}: {error}")
    except OSError as error:
        obstacles.append(f"cannot work in the temporary folder: {error.strerror}")
    raise CannotRunError("; ".join(obstacles))


def _link(
    library: bytes, symbols: Sequence[str], target: Target, driver: Path, helpers: Sequence[str]
) -> None:
    try:
        link_driver(library, symbols, target, driver)
    except ToolError as error:
        if any(f"undefined symbol: {helper}\n" in error.output for helper in helpers):
            needed = ", ".join(helpers)
            raise CannotRunError(f"the library needs {needed}, which the driver lacks") from error
        lines = error.output.splitlines()
        cause = next((line for line in lines if "error:" in line), error.output.strip())
        raise BuildError(f"the library does not link: {cause}") from error


def _summary(verdicts: Mapping[str, Verification]) -> Verification:
    failed = [symbol for symbol, verdict in verdicts.items() if verdict.status is Status.FAILED]
    if not failed:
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

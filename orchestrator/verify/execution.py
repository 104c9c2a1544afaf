"""Links a library with the driver in a temporary folder, and runs it on the first able runner."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from orchestrator.errors import BuildError, explain, naming
from orchestrator.manifest import Manifest, Status, Verification
from orchestrator.program.profile import clock_symbol
from orchestrator.target.model import Target
from orchestrator.verify.cases.subjects import require_identifiers
from orchestrator.verify.cases.trial import Subject
from orchestrator.verify.link import driver_for, link_driver
from orchestrator.verify.link.parts import Driver
from orchestrator.verify.runners.base import CannotRunError, Runner
from orchestrator.verify.runners.command import RUN_WITH
from orchestrator.verify.runners.cpu_query import require_features
from orchestrator.verify.session import run_subjects

Verdicts = dict[str, Verification]
"""By symbol."""

_NEARLY_FULL_BYTES = 1 << 16


class Extension(Protocol):
    def extend(self, driver: Driver, subjects: Sequence[Subject]) -> tuple[Driver, list[Subject]]:
        """Adds functions of its own to the driver, and subjects that call them."""


@contextmanager
def linked(
    files: Mapping[str, bytes],
    manifest: Manifest,
    cpu: Target,
    symbols: Sequence[str],
    subjects: Sequence[Subject],
    extensions: Sequence[Extension],
) -> Iterator[tuple[Driver, Sequence[Subject]]]:
    """A driver for `cpu`, which lasts as long as the block, and the subjects with those that the
    extensions add."""
    clocks = [clock_symbol(each.symbol) for each in manifest.programs if each.counters is not None]
    helpers = [symbol for symbol in manifest.undefined_symbols if symbol not in clocks]
    require_identifiers(helpers)
    try:
        with _scratch() as scratch:
            driver = Driver(cpu, scratch / "driver", symbols, clocks, helpers)
            for extension in extensions:
                driver, subjects = extension.extend(driver, subjects)
            link_driver(driver, files[manifest.library_file])
            yield driver, subjects
    except OSError as error:
        raise CannotRunError(f"cannot work in the temporary folder: {explain(error)}") from None


def run_linked(runners: Sequence[Runner], driver: Driver, subjects: Sequence[Subject]) -> Verdicts:
    obstacles = []
    for runner in runners:
        try:
            runner.check(driver.target)
            if runner.name == RUN_WITH:
                require_features(runner, driver.target, driver.folder / "cpu")
            verdicts = run_subjects(runner, driver_for(runner, driver), subjects)
            if _is_cut_short(verdicts):
                _require_room(driver.folder)
            return verdicts
        except CannotRunError as error:
            _require_room(driver.folder)
            obstacles.append(f"{runner.name}: {error}")
    raise CannotRunError("; ".join(obstacles))


@contextmanager
def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="orch-verify-") as name, naming(Path(name)):
        try:
            yield Path(name)
        except BuildError:
            _require_room(Path(name))
            raise


def _require_room(scratch: Path) -> None:
    """Raises an OSError if the disk is full.

    A full disk breaks the linker or truncates the results, and may leave no room for an error
    message.
    """
    if shutil.disk_usage(scratch).free < _NEARLY_FULL_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _is_cut_short(verdicts: Mapping[str, Verification]) -> bool:
    """Whether the results ended early, with no failure before that."""
    has_failure = any(each.status is Status.FAILED for each in verdicts.values())
    return not has_failure and not all(each.runner for each in verdicts.values())

"""Runners that also count what each of the driver's calls executes."""

import os
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path

from orchestrator.target.model import Architecture, Target
from orchestrator.verify.counting.tally import (
    HOOK_FILE,
    TALLY_FILE,
    CallCount,
    Tally,
    compile_hook,
)
from orchestrator.verify.runners.base import CannotRunError, Job
from orchestrator.verify.runners.board.launch import QEMU_SYSTEM
from orchestrator.verify.runners.embedded.runner import (
    EmbeddedRunner,
    run_in_unicorn,
    run_in_wasmtime,
)
from orchestrator.verify.runners.launch import SECONDS_TO_ANSWER
from orchestrator.verify.runners.process import last_line, run_launch
from orchestrator.verify.runners.qemu import (
    QemuRunner,
    installed_qemu,
    qemu_launch,
)

# QEMU refuses a plugin that is too new or too old for it. Version 9.0 moved from 1 to 2.
_PLUGIN_VERSIONS = (1, 2)
_PLUGIN = ("-plugin", f"./{HOOK_FILE}")
_NO_BOARD = ("-M", "none", "-nodefaults", "-display", "none", "-kernel")


class CountingRunner(ABC):
    name: str
    unit = "instructions"
    note = None
    least_work_per_second = EmbeddedRunner.least_work_per_second

    def __init__(self) -> None:
        self._counts: dict[int, deque[CallCount]] = defaultdict(deque)

    @abstractmethod
    def check(self, target: Target) -> None: ...

    @abstractmethod
    def run(self, job: Job) -> str: ...

    def take(self, function: int) -> CallCount:
        """The count of the earliest call of this address that has not been taken yet."""
        if not self._counts[function]:
            raise CannotRunError("the count of a call was not written")
        return self._counts[function].popleft()

    def _keep(self, calls: Iterable[tuple[int, CallCount]]) -> None:
        for function, count in calls:
            self._counts[function].append(count)


class QemuCounter(CountingRunner):
    name = "qemu"

    def check(self, target: Target) -> None:
        QemuRunner().check(target)
        _plugin_version(installed_qemu(target))

    def run(self, job: Job) -> str:
        launch, tally = qemu_launch(job), Tally(job.driver, job.target)
        version = _plugin_version(installed_qemu(job.target))
        compile_hook(job.driver.parent, tally.return_address, version)
        exit_message = run_launch(replace(launch, arguments=(*_PLUGIN, *launch.arguments)), job)
        self._keep(tally.calls())
        return exit_message


class UnicornCounter(CountingRunner):
    name = "unicorn"

    def check(self, target: Target) -> None:
        EmbeddedRunner().check(target)

    def run(self, job: Job) -> str:
        tally = Tally(job.driver, job.target)
        compile_hook(job.driver.parent, tally.return_address)
        exit_message = run_in_unicorn(job, "--tally", f"./{HOOK_FILE}")
        self._keep(tally.calls())
        return exit_message


class FuelCounter(CountingRunner):
    """WebAssembly has no machine code of its own. wasmtime's fuel counts its operators."""

    name = "wasmtime"
    unit = "fuel"

    def check(self, target: Target) -> None:
        EmbeddedRunner().check(target)

    def run(self, job: Job) -> str:
        log = job.driver.with_name("fuel")
        log.write_bytes(b"")
        exit_message = run_in_wasmtime(job, log.name)
        *whole_lines, _ = log.read_text("ascii").split("\n")
        rows = map(str.split, whole_lines)
        self._keep((int(function), CallCount(int(fuel))) for function, fuel in rows)
        return exit_message


def counter_for(target: Target) -> CountingRunner:
    """The first that can run the target here. Raises a CannotRunError if none can."""
    counters: list[CountingRunner] = [QemuCounter(), UnicornCounter()]
    if target.architecture is Architecture.WASM32:
        counters = [FuelCounter()]
    obstacles = []
    for counter in counters:
        try:
            counter.check(target)
        except CannotRunError as error:
            obstacles.append(str(error))
        else:
            return counter
    raise CannotRunError("; ".join(obstacles))


@cache
def _plugin_version(qemu: str) -> int:
    """The version of the plugin interface that this QEMU accepts."""
    no_board = _NO_BOARD if QEMU_SYSTEM in Path(qemu).name else ()
    with tempfile.TemporaryDirectory(prefix="orch-count-") as name:
        folder = Path(name)
        for version in _PLUGIN_VERSIONS:
            compile_hook(folder, 0, version)
            # QEMU installs its plugins before it finds that this is no program.
            complaints = subprocess.run(
                [qemu, *_PLUGIN, *no_board, os.devnull],
                cwd=folder,
                capture_output=True,
                timeout=SECONDS_TO_ANSWER,
            ).stderr
            if (folder / TALLY_FILE).exists():
                return version
    raise CannotRunError(f"{Path(qemu).name} does not load plugins ({last_line(complaints)})")

"""Runs each task in a process of its own, so that an abort in LLVM ends that task alone."""

import gc
import logging
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from importlib import import_module
from logging.handlers import BufferingHandler
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, TypeVar

from orchestrator.errors import HostError, OrchError, blames_host, explain
from orchestrator.pipeline.temporary import temporary_folder

_Result = TypeVar("_Result")

START_METHOD = "fork" if sys.platform == "linux" else "spawn"
"""A forked worker imports nothing again. Forking is unsafe with macOS's system libraries, and
beside running threads. So orch starts none in the main process, and numpy's BLAS stops its own for
a fork."""

_CLEANUP_SECONDS = 5
"""How long a stopped worker gets to remove its files and containers."""
_QUIET_SECONDS = 10
"""The time between reports on tasks that are still running."""
_WATCH_SECONDS = 0.2
"""How soon a worker notices that the main process is gone."""
_COLLECT_AFTER_OBJECTS = 700
"""Python's default. The main process collects rarely, but a worker's garbage holds large arrays."""
_MAX_WINDOWS_WORKERS = 61
"""Windows waits for at most 64 handles at once, and Python keeps some for itself."""
_CRASHES = ("SIGABRT", "SIGFPE", "SIGILL", "SIGSEGV", "SIGTRAP")

OnMessage = Callable[[int, str], None]
"""Is called with a task's position, and with its warnings or, while it is slow, its last status."""


class Cause(Enum):
    ERROR = auto()
    """The task raised an error of its own."""
    CRASH = auto()
    """The worker died of a fault or an abort, as when LLVM meets a fatal error."""
    HOST = auto()
    """The worker was killed, or lacked memory, disk space or a permission."""


@dataclass(frozen=True)
class Failure:
    reason: str
    cause: Cause


@dataclass(frozen=True)
class _Worker:
    position: int
    process: BaseProcess
    log: Path
    started: float = field(default_factory=time.monotonic)


def run_isolated(
    tasks: Sequence[Callable[[], _Result]],
    jobs: int | None,
    preload: Sequence[str] = (),
    on_message: OnMessage | None = None,
) -> Generator[tuple[int, _Result | Failure], None, None]:
    """Yields each task's position and result as it ends. Closing this stops all workers."""
    context = _start_context(preload)
    limit = _worker_limit(jobs)
    waiting = deque(enumerate(tasks))
    running: dict[Any, _Worker] = {}
    next_report = time.monotonic() + _QUIET_SECONDS
    with temporary_folder() as logs:
        try:
            while waiting or running:
                while waiting and len(running) < limit:
                    position, task = waiting.popleft()
                    log = logs / f"{position}.log"
                    receiver, sender = context.Pipe(duplex=False)
                    process = context.Process(target=_work, args=(task, sender, log))
                    with _interrupts_deferred(), sender:
                        _start(process)
                        running[receiver] = _Worker(position, process, log)
                for receiver in wait(list(running), max(0, next_report - time.monotonic())):
                    result, warnings = _collect(receiver, running[receiver])
                    if on_message and warnings:
                        on_message(running[receiver].position, "; ".join(warnings))
                    yield running.pop(receiver).position, result
                if time.monotonic() >= next_report:
                    next_report = time.monotonic() + _QUIET_SECONDS
                    if on_message:
                        _report_slow(running.values(), on_message)
        finally:
            with _interrupts_deferred():
                _stop([worker.process for worker in running.values()])


def _start(process: BaseProcess) -> None:
    """The worker inherits blocked signals, so that none reaches it before it has its handlers."""
    if sys.platform == "win32":
        process.start()
        return
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
    try:
        process.start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _report_slow(workers: Iterable[_Worker], on_message: OnMessage) -> None:
    for worker in workers:
        if (seconds := time.monotonic() - worker.started) >= _QUIET_SECONDS / 2:
            status = _last_line(worker.log.with_suffix(".status")) or "starting"
            on_message(worker.position, f"{status} ({seconds:.0f} s so far)")


def _last_line(log: Path) -> str:
    if not log.exists():
        return ""
    lines = log.read_text("utf-8", "replace").strip().splitlines()
    return lines[-1] if lines else ""


def _worker_limit(jobs: int | None) -> int:
    wanted = jobs or _usable_cpus()
    return min(wanted, _MAX_WINDOWS_WORKERS) if sys.platform == "win32" else wanted


def _usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _start_context(preload: Sequence[str]) -> Any:
    """Workers that are forked share `preload`, which is imported once for all of them."""
    # A spawned worker runs as `python -c`, which would import from the user's folder first.
    os.environ["PYTHONSAFEPATH"] = "1"
    if START_METHOD == "fork":
        for name in preload:
            with suppress(ImportError):  # The worker meets it again, and reports it.
                import_module(name)
    elif sys.platform != "win32":
        resource_tracker.ensure_running()  # Now, since starting it unblocks signals.
    return multiprocessing.get_context(START_METHOD)


@contextmanager
def _interrupts_deferred() -> Iterator[None]:
    """Delays Ctrl-C until the block ends, so that no worker is left untracked or running."""
    interrupts = []
    handler = signal.signal(signal.SIGINT, lambda number, _: interrupts.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if interrupts:  # The usual handler decides: a background job ignores Ctrl-C.
            signal.raise_signal(signal.SIGINT)


def _collect(receiver: Any, worker: _Worker) -> tuple[Any, list[str]]:
    """Returns the result and the warnings of a worker that has finished or died."""
    try:
        with receiver:
            result, warnings = receiver.recv()
    except (EOFError, OSError):
        worker.process.join()
        result, warnings = _diagnose_death(worker), []
    worker.process.join()
    _kill(worker.process)
    return result, warnings


def _diagnose_death(worker: _Worker) -> Failure:
    status = worker.process.exitcode or 0
    ending = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    last_line = _last_line(worker.log)
    reason = f"the worker process died ({ending})"
    if last_line:
        reason += f": {last_line}"
    if blames_host(reason):
        cause = Cause.HOST
    elif status < 0:
        has_crashed = any(-status == getattr(signal, name) for name in _CRASHES)
        cause = Cause.CRASH if has_crashed else Cause.HOST
    else:
        # An exception leaves a traceback in the log. An empty log means that the worker was
        # ended by SIGTERM, or killed on Windows.
        cause = Cause.ERROR if status == 1 and last_line else Cause.HOST
    return Failure(reason, cause)


def _stop(processes: Sequence[BaseProcess]) -> None:
    for process in processes:
        process.terminate()
    deadline = time.monotonic() + _CLEANUP_SECONDS
    for process in processes:
        process.join(max(0, deadline - time.monotonic()))
        _kill(process)
        process.join()


def _kill(process: BaseProcess) -> None:
    """Ends the worker, and any linker or emulator that it left behind."""
    process.kill()
    if sys.platform != "win32" and process.pid:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


def _work(task: Callable[[], object], sender: Connection, log: Path) -> None:
    """The worker's main function. It sends back the task's result and its warnings."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, _exit_on_signal)
    if sys.platform != "win32":
        os.setsid()
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
    gc.freeze()  # Collecting would copy the pages that a forked worker shares.
    gc.set_threshold(_COLLECT_AFTER_OBJECTS)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    tempfile.tempdir = str(log.parent)
    warnings = BufferingHandler(capacity=sys.maxsize)
    warnings.setLevel(logging.WARNING)
    try:
        with log.open("wb") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__  # Not the progress bar's.
        logger = logging.getLogger("orchestrator")
        logger.setLevel(logging.INFO)
        logger.addHandler(logging.FileHandler(log.with_suffix(".status"), encoding="utf-8"))
        logger.addHandler(warnings)
        result = task()
    except (HostError, OSError, MemoryError) as error:
        result = Failure(explain(error), Cause.HOST)
    except ImportError as error:
        result = Failure(f"orch's installation is broken: {error}", Cause.HOST)
    except OrchError as error:
        result = Failure(explain(error), Cause.ERROR)
    sender.send((result, list(dict.fromkeys(each.getMessage() for each in warnings.buffer))))


def _exit_on_signal(number: int, _: object) -> None:
    sys.exit(128 + number)


def _end_with_parent() -> None:
    """Ends this worker when the main process dies, as after `kill -9`."""
    if parent := multiprocessing.parent_process():
        # A worker that was forked later keeps the pipe open by which `join` would notice.
        started_by = os.getppid()
        while parent.is_alive() and os.getppid() == started_by:
            parent.join(_WATCH_SECONDS)
        if sys.platform == "win32":
            # On Windows, `os.kill` would skip the clean-up, and there are no process groups.
            signal.raise_signal(signal.SIGTERM)
            time.sleep(_CLEANUP_SECONDS)
            os._exit(1)
        else:
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(_CLEANUP_SECONDS)
            os.killpg(0, signal.SIGKILL)

"""Runs the command line as a process: its streams, its signals and its exit status."""

import atexit
import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from orchestrator.errors import OrchError, explain, naming

_RETRY_SECONDS = 0.01


def run() -> None:
    # Most objects come from imports and live until exit. Collecting garbage less often saves
    # a short command the time of scanning them.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    _prepare_streams()
    # A cancelled CI job or a closed terminal cleans up as Ctrl-C does. Under `nohup`, SIGHUP
    # stays ignored.
    signal.signal(signal.SIGTERM, _exit_on_signal)
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, _exit_on_signal)
    try:
        with _reliable_interrupts():
            _run_command()
    except (OrchError, OSError, MemoryError) as error:
        # Python flushes once more as it exits, and would complain of a closed pipe or a full disk.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            from orchestrator.report.console import annotate, print_error

            print_error(explain(error))
            annotate(error)
        sys.exit(error.exit_status if isinstance(error, OrchError) else 1)


def _run_command() -> None:
    from orchestrator.cli.app import app

    try:
        # On Windows, typer would expand a glob against files. orch matches it against targets.
        app(prog_name="orch", windows_expand_args=False)
    finally:
        sys.stdout.flush()


class _StandardOutput(io.FileIO):
    """Names itself in its errors, so that a full disk here is not blamed on a build's folder."""

    def write(self, data: Any, /) -> int:
        with naming(Path("standard output")):
            return super().write(data)


def _prepare_streams() -> None:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # Closed by the caller, as with `>&-`.
            nowhere = os.open(os.devnull, os.O_WRONLY)
            setattr(sys, name, os.fdopen(nowhere, "w", encoding="utf-8", closefd=False))
    if isinstance(out := sys.stdout, io.TextIOWrapper) and not out.isatty():
        named = io.BufferedWriter(_StandardOutput(out.fileno(), "w", closefd=False))
        sys.stdout = io.TextIOWrapper(named, out.encoding, line_buffering=out.write_through)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def _exit_on_signal(number: int, _: object) -> None:
    sys.exit(128 + number)


@contextmanager
def _reliable_interrupts() -> Iterator[None]:
    """Makes sure that Ctrl-C always ends in a KeyboardInterrupt.

    During an import it may be turned into another exception, such as numpy's ImportError. In a
    callback, Python would print it and carry on.
    """
    was_interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal was_interrupted
        was_interrupted = True
        raise KeyboardInterrupt

    def on_unraisable(details: "sys.UnraisableHookArgs") -> None:
        if details.exc_type is KeyboardInterrupt:
            threading.Timer(_RETRY_SECONDS, signal.raise_signal, [signal.SIGINT]).start()
        else:
            sys.__unraisablehook__(details)

    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = on_unraisable
    try:
        yield
    finally:
        # The process is about to exit, so a further Ctrl-C could only add a traceback.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        if was_interrupted:
            raise KeyboardInterrupt

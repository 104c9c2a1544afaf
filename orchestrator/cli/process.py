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
    # Most objects come from imports and never die; searching them slows a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    _prepare_streams()
    # A cancelled CI job or a closed terminal cleans up just as Ctrl-C does; `nohup` still holds.
    signal.signal(signal.SIGTERM, _unwind)
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, _unwind)
    try:
        with _interrupts_kept():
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
        # Globs are for orch to match against targets, not for typer against files.
        app(prog_name="orch", windows_expand_args=False)
    finally:
        sys.stdout.flush()


class _StandardOutput(io.FileIO):
    """Its errors name it, so that "No space left on device" is not taken to mean a build's."""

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


def _unwind(number: int, _: object) -> None:
    sys.exit(128 + number)


@contextmanager
def _interrupts_kept() -> Iterator[None]:
    """Ctrl-C during an import may come out as another exception, such as numpy's ImportError, or
    land in a callback, where Python would print it and go on."""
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
        # Only exiting is left to do.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        if was_interrupted:
            raise KeyboardInterrupt

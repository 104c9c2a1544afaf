"""Arguments in, exit status out."""

import atexit
import gc
import io
import os
import signal
import sys

from orchestrator.errors import OrchError, explain


def main() -> None:
    # Most objects come from imports and never die; searching them slows a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # Closed by the caller, as with `>&-`.
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_WRONLY), "w", encoding="utf-8"))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # A cancelled CI job or a closed terminal cleans up just as Ctrl-C does; `nohup` still holds.
    signal.signal(signal.SIGTERM, _unwind)
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, _unwind)
    try:
        from orchestrator.cli.app import app

        try:
            # Globs are for orch to match against targets, not for typer against files.
            app(prog_name="orch", windows_expand_args=False)
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except (OrchError, OSError) as error:
        # Python flushes once more as it exits, and would complain of a closed pipe or a full disk.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            from orchestrator.report.console import annotate, print_error

            print_error(explain(error))
            annotate(error)
        sys.exit(error.exit_status if isinstance(error, OrchError) else 1)


def _unwind(number: int, _: object) -> None:
    sys.exit(128 + number)

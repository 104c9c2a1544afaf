"""The command line: it parses arguments, runs a command and sets the exit status."""

import sys

_INTERRUPTED = 130


def main() -> None:
    # The import is inside the `try`, so that Ctrl-C during it gives no traceback.
    try:
        from orchestrator.cli.process import run

        run()
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)

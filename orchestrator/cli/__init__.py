"""Arguments in, exit status out."""

import sys

_INTERRUPTED = 130


def main() -> None:
    # Nothing is imported before this point, where Ctrl-C would give a traceback.
    try:
        from orchestrator.cli.process import run

        run()
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)

"""Arguments in, exit status out. Each command imports what it needs only once it runs."""

import io
import os
import sys
from typing import Annotated

import typer

from orchestrator import __version__
from orchestrator.cli.bench import bench
from orchestrator.cli.build import build
from orchestrator.cli.check import check
from orchestrator.cli.disasm import disasm
from orchestrator.cli.doctor import doctor
from orchestrator.cli.init import init
from orchestrator.cli.report import report
from orchestrator.cli.schema import schema
from orchestrator.cli.targets import targets
from orchestrator.cli.verify import verify
from orchestrator.errors import OrchError, explain

_INTERRUPTED = 130

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (init, check, build, verify, report, disasm, bench, targets, doctor, schema):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"orch {__version__}")
        raise typer.Exit


@app.callback()
def _orch(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Build, verify and measure fixed-shape matrix kernels for many CPUs."""


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        try:
            app(prog_name="orch")
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except (OrchError, OSError) as error:
        # Python flushes once more as it exits, and would complain of a closed pipe or a full disk.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            from orchestrator.report.console import print_error

            print_error(explain(error))
        sys.exit(error.exit_status if isinstance(error, OrchError) else 1)

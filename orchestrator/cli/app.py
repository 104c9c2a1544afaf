"""The list of commands. Each imports what it needs only once it runs."""

from typing import Annotated

import typer

from orchestrator import __version__
from orchestrator.cli.bench import bench
from orchestrator.cli.build import build
from orchestrator.cli.cache import cache
from orchestrator.cli.check import check
from orchestrator.cli.disasm import disasm
from orchestrator.cli.doctor import doctor
from orchestrator.cli.flags import Command
from orchestrator.cli.init import init
from orchestrator.cli.matrix import matrix
from orchestrator.cli.package import package
from orchestrator.cli.report import report
from orchestrator.cli.run import run
from orchestrator.cli.schema import schema
from orchestrator.cli.targets import targets
from orchestrator.cli.verify import verify

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    *(init, check, build, verify, run, report, disasm, bench),
    *(matrix, package, targets, doctor, schema),
):
    app.command(cls=Command)(command)
app.add_typer(cache, name="cache")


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

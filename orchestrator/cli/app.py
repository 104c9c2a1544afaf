"""The list of commands. Each imports what it needs only once it runs."""

from typing import Annotated

import typer

from orchestrator import __version__
from orchestrator.cli.commands.bench import bench
from orchestrator.cli.commands.build import build
from orchestrator.cli.commands.cache import cache
from orchestrator.cli.commands.check import check
from orchestrator.cli.commands.cmake import cmake_build, cmake_configure, cmake_dir
from orchestrator.cli.commands.disasm import disasm
from orchestrator.cli.commands.doctor import doctor
from orchestrator.cli.commands.explain import explain
from orchestrator.cli.commands.init import init
from orchestrator.cli.commands.matrix import matrix
from orchestrator.cli.commands.package import package
from orchestrator.cli.commands.report import report
from orchestrator.cli.commands.run import run
from orchestrator.cli.commands.schema import schema
from orchestrator.cli.commands.targets import targets
from orchestrator.cli.commands.tune import tune
from orchestrator.cli.commands.verify import verify
from orchestrator.cli.flags import Command

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    *(init, check, build, verify, run, report, disasm, explain, bench, tune),
    *(matrix, package, targets, doctor, schema, cmake_dir),
):
    app.command(cls=Command)(command)
for step in (cmake_configure, cmake_build):
    app.command(cls=Command, hidden=True)(step)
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

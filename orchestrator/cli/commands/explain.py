"""`orch explain`"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli.flags import OptionSets, Targets
from orchestrator.errors import UsageError

if TYPE_CHECKING:
    from orchestrator.kernels.spec import Kernel
    from orchestrator.recipe.build import Build


def explain(
    recipe: Annotated[Path, typer.Argument(metavar="RECIPE", help="A recipe's file.")],
    name: Annotated[str, typer.Argument(metavar="NAME", help="A kernel, sweep or program in it.")],
    targets: Targets = None,
    option_sets: OptionSets = None,
    runners_up: Annotated[
        int | None,
        typer.Option(
            "--runners-up",
            min=0,
            metavar="N",
            help="The next cheapest plans to show, beside the best of each other strategy; "
            "default: 4 for a kernel, 0 for a program.",
        ),
    ] = None,
    passes: Annotated[
        bool, typer.Option("--passes", help="Also print a program after each pass.")
    ] = False,
) -> None:
    """Show how a kernel or a program is compiled; by default, for all of its targets."""
    from orchestrator.cli.recipes import read_recipes
    from orchestrator.pipeline.explanation import explain_build
    from orchestrator.recipe.request import Selection
    from orchestrator.recipe.selection import select
    from orchestrator.report.explanation import print_kernel, print_program
    from orchestrator.report.stale_plans import warn_of_stale_plans

    if recipe.is_dir():
        raise UsageError(f"{recipe} is a folder; name one recipe's file")
    selection = Selection(
        all_targets=not targets, targets=tuple(targets or ()), option_sets=tuple(option_sets or ())
    )
    (loaded,) = read_recipes([recipe])
    for build in select([loaded], selection, runs_natively=lambda _: True):
        kernels, programs, stale_plans = explain_build(_only(name, build))
        warn_of_stale_plans(loaded, build.id, stale_plans)
        for kernel in kernels:
            print_kernel(kernel, 4 if runners_up is None else runners_up)
        for program in programs:
            print_program(program, runners_up or 0, passes)


def _only(name: str, build: "Build") -> "Build":
    """The build with nothing in it but what has this name, or this symbol."""
    from orchestrator.fields import suggest
    from orchestrator.names import sweep_name

    prefix = f"{build.recipe_name}_"
    kernels: dict[str, tuple[Kernel, ...]] = {each.name: (each,) for each in build.kernels}
    for lookup in build.lookups:
        kernels[sweep_name(build.recipe_name, lookup.symbol)] = lookup.kernels
    programs = {each.name: (each,) for each in build.programs}
    for wanted in (name, name.removeprefix(prefix)):
        if wanted in kernels or wanted in programs:
            own_kernels, own_programs = kernels.get(wanted, ()), programs.get(wanted, ())
            names = {each.name for each in own_kernels} | {each.name for each in own_programs}
            tuning = tuple(pin for pin in build.tuning if pin.owner in names)
            return replace(
                build, kernels=own_kernels, lookups=(), programs=own_programs, tuning=tuning
            )
    hint = suggest(name, [*kernels, *programs])
    raise UsageError(f"{build.recipe_name} has no kernel or program {name!r}; {hint}")

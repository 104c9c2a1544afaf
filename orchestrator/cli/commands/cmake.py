"""`orch cmake-dir`, and the two hidden commands that Orch.cmake runs."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from orchestrator import resources


def cmake_dir() -> None:
    """Print the folder of Orch.cmake, which has orch_add_library."""
    # As bytes, so that the path is right in any locale.
    sys.stdout.buffer.write(os.fsencode(resources.CMAKE.as_posix()) + b"\n")


def cmake_configure(recipe: Path, folder: Path) -> None:
    """Write what CMake must know of a recipe before it is built."""
    from orchestrator.build_systems.cmake import describe_recipe
    from orchestrator.recipe.load import load_recipes

    [loaded] = load_recipes([recipe])
    describe_recipe(loaded, folder)


def cmake_build(
    folder: Path,
    library: str,
    recipe: Annotated[Path, typer.Option()],
    probe: Path | None = None,
    target: str | None = None,
    option_set: str | None = None,
) -> None:
    """Build and verify a recipe, and put its library and headers where CMake expects them."""
    from orchestrator.build_systems.cmake import Run, choose_builds
    from orchestrator.cli.building import update_builds
    from orchestrator.cli.outcome import report_outcome
    from orchestrator.cli.recipes import read_recipes
    from orchestrator.pipeline.cache.store import Store, cache_folder, cache_limit_bytes
    from orchestrator.verify.runners.choice import choose_runner

    run = Run(folder)
    run.start()
    [loaded] = read_recipes([recipe.absolute()])
    builds = choose_builds(loaded, probe, target, option_set)
    run.remove_other_builds(builds)
    store, runner = Store(cache_folder(), cache_limit_bytes()), choose_runner("auto", None, None)
    manifests = update_builds([loaded], builds, run.out, runner, None, store)
    report_outcome(manifests, as_json=False, require_verified=False, summary=True)
    run.finish(loaded, builds, library)

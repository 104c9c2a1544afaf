"""`orch cmake-dir`, and the two hidden commands that Orch.cmake runs."""

import os
import sys
from pathlib import Path

from orchestrator import resources


def cmake_dir() -> None:
    """Print the folder of Orch.cmake, which has orch_add_library."""
    # As bytes, so that the path is right in any locale.
    sys.stdout.buffer.write(os.fsencode(resources.CMAKE.as_posix()) + b"\n")


def cmake_configure(recipe: Path, folder: Path) -> None:
    """Write what CMake must know of a recipe before it is built."""
    from orchestrator.cli.cmake_library import describe_recipe
    from orchestrator.recipe.load import load_recipes

    [loaded] = load_recipes([recipe])
    describe_recipe(loaded, folder)


def cmake_build(
    recipe: Path,
    folder: Path,
    library: str,
    probe: Path | None = None,
    target: str | None = None,
    option_set: str | None = None,
) -> None:
    """Build and verify a recipe, and put its library and headers where CMake expects them."""
    from orchestrator.cli.building import update_builds
    from orchestrator.cli.cmake_library import (
        choose_builds,
        install,
        prerequisites,
        remove_other_builds,
    )
    from orchestrator.cli.depfile import declare_up_to_date
    from orchestrator.cli.outcome import report_outcome
    from orchestrator.cli.recipes import read_recipes
    from orchestrator.pipeline.cache.store import Store, cache_folder, cache_limit_bytes
    from orchestrator.verify.runners.choice import choose_runner

    # Ninja before 1.12 dates a run by the newest input that it knew beforehand. Without `started`
    # among those, a file that the recipe has just gained would cause a second run.
    stamp, started = folder / "stamp", folder / "started"
    folder.mkdir(parents=True, exist_ok=True)
    stamp.unlink(missing_ok=True)
    started.touch()
    [loaded] = read_recipes([recipe.absolute()])
    builds = choose_builds(loaded, probe, target, option_set)
    store, out = Store(cache_folder(), cache_limit_bytes()), folder / "builds"
    remove_other_builds(out, builds)
    manifests = update_builds([loaded], builds, out, choose_runner("auto", None, None), None, store)
    report_outcome(manifests, as_json=False, require_verified=False, summary=True)
    built = {build.target.architecture: out / build.id for build in builds}
    install(loaded, built, manifests[0].library_file, folder / library)
    stamp.touch()
    rules = {stamp: [started, *prerequisites(loaded, folder)]}
    declare_up_to_date(folder / "stamp.d", rules, started.stat().st_mtime_ns)

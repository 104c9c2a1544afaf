"""The work behind `orch_add_library`. It fills a folder whose paths do not depend on the target."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from orchestrator.cli.depfile import nearest_existing
from orchestrator.errors import UsageError, naming
from orchestrator.fields import suggest
from orchestrator.names import Headers
from orchestrator.recipe.build import Build
from orchestrator.recipe.model import Recipe
from orchestrator.recipe.request import Selection
from orchestrator.recipe.selection import select
from orchestrator.recipe.toolchain_choice import choose_target
from orchestrator.release.fat import fat_file
from orchestrator.report.console import print_note, print_warning
from orchestrator.target import catalog
from orchestrator.target.compiler_facts import probe_source, read_probe
from orchestrator.target.model import Architecture

# CMake rewrites a depfile for Make or Ninja, and loses the escapes of these.
_AWKWARD = re.compile(r"""[\x00-\x1f:;|\\%$#'"&?*]""")


def describe_recipe(recipe: Recipe, folder: Path) -> None:
    settings = (
        f'set(recipe_name "{recipe.name}")\n'
        f'set(headers "{";".join(_headers(recipe))}")\n'
        f"set(has_fortran_module {int(recipe.fortran_module)})\n"
    )
    _write_if_changed(folder / "recipe.cmake", settings.encode())
    for name in ("probe.c", "probe.cpp"):
        _write_if_changed(folder / name, probe_source().encode())


def choose_builds(
    recipe: Recipe, probe: Path | None, target: str | None, option_set: str | None
) -> list[Build]:
    """One build, or one for each architecture of a universal library for Apple's systems."""
    if option_set is not None and option_set not in recipe.option_sets:
        hint = suggest(option_set, recipe.option_sets)
        raise UsageError(f"{recipe.path} has no OPTION_SET {option_set!r}; {hint}")
    known = dict.fromkeys([*(each.name for each in recipe.targets), *catalog.names()])
    if probe:
        targets = _targets_for_toolchain(recipe, probe, option_set)
    elif target in known:
        targets = [target]
    else:
        hint = suggest(target or "", known)
        raise UsageError(f"neither {recipe.path} nor the catalog has the TARGET {target!r}; {hint}")
    selection = Selection(targets=tuple(targets), option_sets=(option_set,) if option_set else ())
    builds = select([recipe], selection, runs_natively=lambda _: True)
    # The slices of a universal library share their headers, and so their option set.
    for name in recipe.option_sets:
        if len(chosen := [each for each in builds if each.option_set == name]) == len(targets):
            return chosen
    raise UsageError(f"{' and '.join(targets)} share no option set in {recipe.path}")


def _targets_for_toolchain(recipe: Recipe, probe: Path, option_set: str | None) -> list[str]:
    if not (toolchains := read_probe(probe.read_bytes())):
        raise UsageError(
            f"the compiler's architecture is none that orch knows: {', '.join(Architecture)}"
        )
    names = []
    for toolchain in toolchains:
        choice = choose_target(recipe, toolchain, option_set)
        names.append(name := choice.target.name)
        is_listed = any(each.name == name for each in recipe.targets)
        source = "recipe" if is_listed else "catalog, since none of the recipe's targets fits"
        print_note(f"for this toolchain ({toolchain}), {name} is taken from the {source}")
        if choice.lacking:
            print_warning(
                f"{choice}, which the compiler's flags do not promise; to accept that, write "
                f"TARGET {name}, or else add a target for older CPUs to the recipe"
            )
    return names


def remove_other_builds(out: Path, builds: Sequence[Build]) -> None:
    """They were made before the toolchain or the recipe changed. CMake owns this folder."""
    for folder in set(out.glob("*/*/[!.]*")) - {out / each.id for each in builds}:
        shutil.rmtree(folder)


def install(
    recipe: Recipe, built: Mapping[Architecture, Path], library_file: str, library: Path
) -> None:
    """Copies the library from the builds' folders, and the headers into include/ beside it."""
    slices = {key: (folder / library_file).read_bytes() for key, folder in built.items()}
    first = next(iter(built))
    _write_if_changed(library, fat_file(slices) if len(slices) > 1 else slices[first])
    include, headers = library.with_name("include"), _headers(recipe)
    for name in headers:
        _write_if_changed(include / name, (built[first] / name).read_bytes())
    for path in include.iterdir():
        if path.name not in headers:
            path.unlink()


def prerequisites(recipe: Recipe, folder: Path) -> Iterator[Path]:
    """A file with an awkward name is listed through a symbolic link in `folder`."""
    for number, path in enumerate(map(nearest_existing, recipe.files)):
        if os.name == "posix" and _AWKWARD.search(str(path)):
            link = folder / f"input-{number}"
            link.unlink(missing_ok=True)
            link.symlink_to(path)
            yield link
        else:
            yield path


def _headers(recipe: Recipe) -> list[str]:
    return Headers.of(recipe.name).present(bool(recipe.programs), recipe.fortran_module)


def _write_if_changed(path: Path, content: bytes) -> None:
    if not path.is_file() or path.read_bytes() != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        with naming(path):
            path.write_bytes(content)

"""The work behind `orch_add_library`. It fills a folder whose paths do not depend on the target."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from orchestrator.build_systems.depfile import declare_up_to_date, through_link
from orchestrator.build_systems.toolchain_choice import choose_target
from orchestrator.errors import UsageError, naming
from orchestrator.fields import suggest
from orchestrator.names import Headers
from orchestrator.pipeline.records import blank_manifest
from orchestrator.recipe.build import Build
from orchestrator.recipe.model import Recipe
from orchestrator.recipe.request import Selection
from orchestrator.recipe.selection import select
from orchestrator.release.fat import fat_file
from orchestrator.report.console import print_note, print_warning
from orchestrator.target import catalog
from orchestrator.target.compiler_facts import probe_source, read_probe
from orchestrator.target.model import Architecture

# CMake rewrites a depfile for Make or Ninja, and loses the escapes of these.
_AWKWARD = re.compile(r"""[\x00-\x1f:;|\\%$#'"&?*\[]""")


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
        if choice.passed_over:
            print_warning(
                f"{name} is not among the targets of {recipe.path}, so their settings and budgets "
                "do not apply; they do not fit the compiler's flags: "
                + "; ".join(choice.passed_over)
            )
        if choice.lacking:
            print_warning(
                f"{choice}, which the compiler's flags do not promise; to accept that, write "
                f"TARGET {name}, or else add a target for older CPUs to the recipe"
            )
    return names


class Run:
    """One run of CMake's custom command. Its output, the stamp, exists only after a success."""

    def __init__(self, folder: Path) -> None:
        self.out = folder / "builds"
        self._folder, self._stamp, self._started = folder, folder / "stamp", folder / "started"

    def start(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        self._stamp.unlink(missing_ok=True)
        self._started.touch()

    def remove_other_builds(self, builds: Sequence[Build]) -> None:
        """They were made before the toolchain or the recipe changed. CMake owns this folder."""
        for folder in set(self.out.glob("*/*/[!.]*")) - {self.out / each.id for each in builds}:
            shutil.rmtree(folder)

    def finish(self, recipe: Recipe, builds: Sequence[Build], library: str) -> None:
        """Installs the library and its headers, and writes the stamp and its depfile."""
        depfile, started_ns = self._folder / "stamp.d", self._started.stat().st_mtime_ns
        # Ninja before 1.12 dates a run by the newest input that it knew beforehand. Without
        # `started` among those, a file that the recipe has just gained would cause a second run.
        inputs = [self._started, *recipe.files]
        installed = dict(self._installed_files(recipe, builds, library))
        for path, content in installed.items():
            _write_if_changed(path, content)
            # Make has no rule for a byproduct, so the stamp depends on each, and a deleted one is
            # made again. The link hides that cycle from Ninja.
            if (link := through_link(depfile, path)) != path:
                inputs.append(link)
                if path.stat().st_mtime_ns > started_ns:
                    os.utime(path, ns=(started_ns, started_ns))
        for path in set((self._folder / "include").iterdir()) - installed.keys():
            path.unlink()
        self._stamp.touch()
        declare_up_to_date(depfile, {self._stamp: inputs}, started_ns, _AWKWARD)

    def _installed_files(
        self, recipe: Recipe, builds: Sequence[Build], library: str
    ) -> Iterator[tuple[Path, bytes]]:
        first, name = builds[0], blank_manifest(builds[0]).library_file
        slices = {b.target.architecture: (self.out / b.id / name).read_bytes() for b in builds}
        content = fat_file(slices) if len(slices) > 1 else slices[first.target.architecture]
        yield self._folder / library, content
        for header in _headers(recipe):
            yield self._folder / "include" / header, (self.out / first.id / header).read_bytes()


def _headers(recipe: Recipe) -> list[str]:
    return Headers.of(recipe.name).present(bool(recipe.programs), recipe.fortran_module)


def _write_if_changed(path: Path, content: bytes) -> None:
    if not path.is_file() or path.read_bytes() != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        with naming(path):
            path.write_bytes(content)

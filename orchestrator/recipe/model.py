"""A validated recipe, and the builds that it describes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated

from pydantic import Field

from orchestrator.dtypes import DType
from orchestrator.fields import Settings, Switch, one_of
from orchestrator.kernels.spec import Kernel, Lookup, Spec
from orchestrator.names import lookup_symbol
from orchestrator.options import Options, Visibility
from orchestrator.program.model import Program
from orchestrator.recipe.budgets import Budget, tightest
from orchestrator.recipe.build import Build, Pin
from orchestrator.recipe.tuning import TuningFile
from orchestrator.target import catalog
from orchestrator.target.model import Target

DEFAULT_VERSION = "0.0.0"


class LibraryKeys(Settings):
    """The top-level keys that say what the library offers to the programs that use it."""

    visibility: Annotated[Visibility, one_of(*Visibility)] = Field(
        Visibility.DEFAULT, description="With hidden, a shared library exports none of the symbols."
    )
    fortran_module: Switch = Field(False, description="Write <recipe>.f90 beside the headers.")


@dataclass(frozen=True)
class KernelGroup:
    """One entry under `kernels`: a kernel, or all those of a sweep."""

    name: str
    specs: Mapping[str, Spec]
    """The spec of each kernel, by the kernel's name."""
    options: Options
    is_sweep: bool


@dataclass(frozen=True)
class Recipe:
    path: Path
    name: str
    version: str
    targets: tuple[Target, ...]
    option_sets: Mapping[str, Options]
    groups: tuple[KernelGroup, ...]
    programs: tuple[Program, ...]
    """Each has only its own options. `build` merges them with an option set's."""
    budgets: tuple[Budget, ...] = ()
    notes: tuple[str, ...] = ()
    visibility: Visibility = Visibility.DEFAULT
    tuning: TuningFile | None = None
    fortran_module: bool = False
    files: tuple[Path, ...] = ()
    """The user's files that it was read from: its own, and all that it names, directly or not."""

    @property
    def kernel_count(self) -> int:
        return sum(len(group.specs) for group in self.groups)

    @cached_property
    def multiplies_i8(self) -> bool:
        types = {spec.dtype for group in self.groups for spec in group.specs.values()}
        return DType.I8 in types or any(each.graph.multiplies_i8 for each in self.programs)

    def own_form_of(self, target: Target) -> Target:
        """The target with the variants that this recipe has a use for."""
        return target.for_int8 if target.for_int8 and self.multiplies_i8 else target

    @cached_property
    def build_ids(self) -> tuple[str, ...]:
        pairs = ((each.name, name) for each in self.targets for name in self.option_sets_for(each))
        return tuple(f"{self.name}/{target}/{option_set}" for target, option_set in pairs)

    @property
    def addable_ids(self) -> list[str]:
        """The ids of the builds that `--target` can add from the catalog."""
        own = {target.name for target in self.targets}
        added = [name for name in catalog.names() if name not in own]
        return [f"{self.name}/{target}/{name}" for target in added for name in self.option_sets]

    def option_sets_for(self, target: Target) -> list[str]:
        return [name for name in self.option_sets if name in (target.option_sets or [name])]

    def may_have_function(self, name: str) -> bool:
        """Which functions a program calls is known only once it is scheduled."""
        owner, dot, _ = name.partition(".")
        if dot:
            return any(program.name == owner for program in self.programs)
        return any(name in group.specs for group in self.groups)

    def pins(self, target: Target, option_set: str) -> tuple[Pin, ...]:
        pins = self.tuning.pins_for(target, option_set) if self.tuning else []
        return tuple(pin for pin in pins if self.may_have_function(pin.function))

    def build(self, target: Target, option_set: str) -> Build:
        shared = self.option_sets[option_set]
        kernels: list[Kernel] = []
        lookups: list[Lookup] = []
        for group in self.groups:
            options = shared.overridden_by(group.options)
            members = tuple(
                Kernel(name, f"{self.name}_{name}", spec, options)
                for name, spec in group.specs.items()
            )
            kernels += members
            if group.is_sweep:
                lookups.append(Lookup(lookup_symbol(self.name, group.name), members))
        programs = (replace(p, options=shared.overridden_by(p.options)) for p in self.programs)
        contents = (tuple(kernels), tuple(lookups), tuple(programs))
        build = Build(
            self.name, self.version, target, option_set, shared, *contents, self.visibility
        )
        return replace(
            build,
            recipe_builds=self.build_ids,
            budget=tightest(self.budgets, build.id),
            tuning=self.pins(target, option_set),
            fortran_module=self.fortran_module,
        )

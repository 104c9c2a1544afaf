"""One recipe, for one target, with one option set."""

from dataclasses import dataclass, replace

from orchestrator.kernels.spec import Kernel, Lookup
from orchestrator.options import Options, Visibility
from orchestrator.program.model import Program
from orchestrator.target.model import Target
from orchestrator.target.variants import variant_symbol


@dataclass(frozen=True)
class Pin:
    """A plan that the recipe's tuning file asks for. The build may find that it no longer fits."""

    cpu: str
    """The name of the build's target, or of one of its variants."""
    function: str
    """A kernel's name, or a program's and its function's, as in `net.gemm0`."""
    plan: str
    """Its text, condensed."""
    computation: str | None = None
    """What the function must compute, if the entry says."""

    @property
    def owner(self) -> str:
        """The name of the kernel or the program."""
        return self.function.partition(".")[0]


@dataclass(frozen=True)
class Build:
    recipe_name: str
    version: str
    target: Target
    option_set: str
    options: Options
    kernels: tuple[Kernel, ...]
    """Sweeps are expanded, and each kernel's options are merged with the option set's."""
    lookups: tuple[Lookup, ...]
    programs: tuple[Program, ...] = ()
    visibility: Visibility = Visibility.DEFAULT
    recipe_builds: tuple[str, ...] = ()
    """The ids of all builds that the recipe lists. Only the manifest depends on them."""
    budget: tuple[tuple[str, int], ...] = ()
    """Pairs of a metric and its limit, such as `("stack_bytes", 512)`."""
    tuning: tuple[Pin, ...] = ()
    fortran_module: bool = False

    @property
    def id(self) -> str:
        return f"{self.recipe_name}/{self.target.name}/{self.option_set}"

    def for_each_cpu(self) -> list["Build"]:
        """Each variant as a build of its own; or this build, if it has none."""
        return [self.for_variant(each) for each in self.target.variants] or [self]

    def for_variant(self, variant: Target) -> "Build":
        """The build of one CPU variant, with the variant's name in each symbol."""
        name = variant.name
        kernels = tuple(replace(k, symbol=variant_symbol(k.symbol, name)) for k in self.kernels)
        programs = tuple(replace(p, symbol=variant_symbol(p.symbol, name)) for p in self.programs)
        tuning = tuple(pin for pin in self.tuning if pin.cpu == name)
        return replace(
            self, target=variant, kernels=kernels, lookups=(), programs=programs, tuning=tuning
        )

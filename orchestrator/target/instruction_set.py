"""What orch must know of an instruction set. Each has one module that fills this in."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from orchestrator.target.dot_products import DotProduct
from orchestrator.target.model import Architecture, CpuFacts, MultiplyAdd


@dataclass(frozen=True)
class InstructionSet:
    architecture: Architecture
    triple_prefix: str
    """The architecture in a triple, as LLVM spells it."""
    spellings: str
    """A regular expression for other toolchains' spellings of it."""
    default_cpu: str
    cpu_flag: str
    abis: tuple[str, ...]
    facts: Callable[[frozenset[str]], CpuFacts]
    """Derives them from the enabled features. Raises a Mistake for a CPU that orch cannot serve."""
    multiply_adds: tuple[MultiplyAdd, ...] = ()
    dot_products: tuple[DotProduct, ...] = ()
    """A CPU gets those of both kinds whose feature it has."""
    versions: str | None = None
    """A regular expression for architectures, such as thumbv7em, that must not be respelled."""
    profiles: tuple[str, ...] = ()
    """Architectures to suggest beside `triple_prefix`, for CPUs that cannot run its code."""
    default_cpus: tuple[tuple[str, str], ...] = ()
    """Triples that need more than `default_cpu`: a regular expression, and the CPU to take."""
    implies: tuple[tuple[str, str], ...] = ()
    """Pairs of a feature and one that it needs, where clang does not report the second."""
    flags: Callable[[str, str, Sequence[str]], tuple[str, ...]] = lambda *_: ()
    """Further flags for clang, given the triple, the CPU and the features as written."""
    restores_implied: bool = False
    """Whether clang turns a feature back on that was taken away, if another one needs it."""
    withheld: Callable[[str, Sequence[str], frozenset[str]], Iterable[str]] = lambda *_: ()
    """The enabled features that code must not use, given the triple and those that were asked
    for."""
    choose_abi: Callable[[str | None, str, frozenset[str]], str | None] = lambda abi, *_: abi
    """Given the `abi` as written, the triple and the features. Raises a Mistake if the CPU lacks
    the registers in which that ABI passes floats."""

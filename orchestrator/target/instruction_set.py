"""What orch must know of an instruction set. Each has one module that fills this in."""

from collections.abc import Callable
from dataclasses import dataclass

from orchestrator.target.model import Architecture, VectorFacts


@dataclass(frozen=True)
class InstructionSet:
    architecture: Architecture
    triple_prefix: str
    """LLVM's spelling of a triple's first part."""
    spellings: str
    """A pattern for that part as toolchains spell it."""
    default_cpu: str
    cpu_flag: str
    abis: tuple[str, ...]
    facts: Callable[[frozenset[str]], VectorFacts]
    """From the enabled features. Raises a Mistake for a CPU that orch cannot serve."""
    versions: str | None = None
    """A pattern for first parts that say more than `triple_prefix`, and so stay as they are."""
    profiles: tuple[str, ...] = ()
    """Those of them to offer beside `triple_prefix`, since their CPUs cannot run its code."""
    default_cpus: tuple[tuple[str, str], ...] = ()
    """Patterns for the triples that promise more than `default_cpu` has, each with its CPU."""
    implies: tuple[tuple[str, str], ...] = ()
    """Pairs of a feature and one that it needs, where facts rest on it and clang omits it."""
    flags: Callable[[str], tuple[str, ...]] = lambda triple: ()
    """What else clang must be told for a triple."""

"""What orch must know to write an object format. Each has one module that fills this in."""

from collections.abc import Callable
from dataclasses import dataclass

from orchestrator.target.model import Target


@dataclass(frozen=True)
class Marks:
    """What a platform asks of every function, and of every object, beyond its instructions."""

    attributes: tuple[str, ...] = ()
    """LLVM's, for each function."""
    module_flags: tuple[str, ...] = ()
    """Those of LLVM's to set to 1."""
    ir: str = ""
    """More IR, for the object with the code."""
    assembly: str = ""
    """For the objects that hold only data."""


@dataclass(frozen=True)
class Format:
    """Each function and each piece of data must be something that a linker can drop by itself."""

    archive: str
    """llvm-ar's name for the kind of archive that the format's linkers read."""
    weight: str
    """Assembly that makes `{content}` the read-only `{symbol}`, aligned to `{alignment}`, and
    visible to the library's other members."""
    symbol_prefix: str = ""
    """What a C name gains in assembly."""
    assembly_end: str = ""
    code_section: str = ""
    """The prefix of a function's own section, if it needs one."""
    data_section: str = ""
    variable_section: str = ""
    needs_comdat: bool = False
    """A section of its own is not enough for the linker to drop it."""
    has_distances: bool = True
    """Whether every kind of link can put the distance between two symbols in data."""
    exported: str = "default"
    """The visibility with which a shared library exports a function, yet calls its own copy."""
    marks: Callable[[Target], Marks] = lambda target: Marks()
    finish: Callable[[bytes, Target], bytes] = lambda code, target: code
    """What is still to do to an object that LLVM wrote."""

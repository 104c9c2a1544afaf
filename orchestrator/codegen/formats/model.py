"""What orch must know to write an object format. Each has one module that fills this in."""

from collections.abc import Callable
from dataclasses import dataclass

from orchestrator.target.model import Target


@dataclass(frozen=True)
class Marks:
    """What a platform asks of every function, and of every object, beyond its instructions."""

    attributes: tuple[str, ...] = ()
    """LLVM attributes for every function."""
    module_flags: tuple[str, ...] = ()
    """The LLVM module flags to set to 1."""
    ir: str = ""
    """IR to append to the object that holds the code."""
    assembly: str = ""
    """Assembly to add to the objects that hold only data."""


@dataclass(frozen=True)
class Format:
    """Each function and each piece of data must be something that a linker can drop by itself."""

    archive: str
    """llvm-ar's name for the kind of archive that the format's linkers read."""
    weight: str
    """Assembly that makes `{content}` the read-only `{symbol}`, aligned to `{alignment}`, and
    visible to the library's other members."""
    symbol_prefix: str = ""
    """What assembly puts before a C name."""
    assembly_end: str = ""
    code_section: str = ""
    """The prefix of a function's own section, if it needs one."""
    data_section: str = ""
    variable_section: str = ""
    needs_comdat: bool = False
    """Whether the linker drops an unused section only if it is a COMDAT."""
    has_distances: bool = True
    """Whether every kind of link can put the distance between two symbols in data."""
    exported: str = "default"
    """The visibility with which a shared library exports a function, yet calls its own copy."""
    marks: Callable[[Target], Marks] = lambda target: Marks()
    finish: Callable[[bytes, Target], bytes] = lambda code, target: code
    """Patches the object that LLVM wrote."""

"""What orch must know to write an object format. Each has one module that fills this in."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Format:
    """Each function and each piece of data must be something that a linker can drop by itself."""

    archive: str
    """llvm-ar's name for the kind of archive that the format's linkers read."""
    weight: str
    """Assembly that makes `{content}` the read-only `{symbol}`, aligned to 64, and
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
    attributes: tuple[str, ...] = ()
    """What the platform's ABI asks of every function."""
    finish: Callable[[bytes], bytes] = lambda code: code
    """What is still to do to an object that LLVM wrote."""

"""A pointer parameter of a kernel, and where its elements lie."""

from dataclasses import dataclass

from orchestrator.ir.strides import Layout


@dataclass(frozen=True)
class Operand(Layout):
    """What lies between its elements is padding, which the kernel leaves alone."""

    name: str
    is_read: bool = True
    is_written: bool = False
    may_be_result: bool = False
    """The caller may pass the result's own pointer."""

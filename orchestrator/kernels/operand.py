"""A pointer parameter of a kernel, and where its elements lie."""

from dataclasses import dataclass

from orchestrator.dtypes import DType
from orchestrator.ir.strides import Layout


@dataclass(frozen=True)
class Operand(Layout):
    """What lies between its elements is padding, which the kernel leaves alone."""

    name: str
    dtype: DType
    is_read: bool = True
    is_written: bool = False
    may_be_result: bool = False
    """The caller may pass the result's own pointer."""

    @property
    def bytes(self) -> int:
        """From its first element to its last, with the padding."""
        return self.extent * self.dtype.size

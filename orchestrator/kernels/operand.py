"""A pointer parameter of a kernel, and where its elements lie."""

from dataclasses import dataclass
from math import prod


@dataclass(frozen=True)
class Operand:
    name: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In elements. What lies between the elements is padding that the kernel leaves alone."""
    is_read: bool = True
    is_written: bool = False
    may_be_result: bool = False
    """The caller may pass the result's own pointer."""

    @property
    def extent(self) -> int:
        """Elements from the first to the last, padding included."""
        if 0 in self.shape:
            return 0
        return 1 + sum((n - 1) * step for n, step in zip(self.shape, self.strides, strict=True))


def tight_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Row-major, without padding."""
    return tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))

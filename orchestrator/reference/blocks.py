"""Cuts arrays into blocks, so that numpy's temporaries stay small however large an operand is."""

from collections.abc import Iterator, Sequence
from itertools import product

Block = tuple[slice, ...]

BLOCK_ELEMENTS = 1 << 18


def blocks(shape: Sequence[int], most_elements: int = BLOCK_ELEMENTS) -> Iterator[Block]:
    """Blocks that follow each other in row-major order."""
    sizes: list[int] = []
    for length in reversed(shape):
        sizes.insert(0, max(min(length, most_elements), 1))
        most_elements //= sizes[0]
    return tiles(shape, sizes)


def tiles(shape: Sequence[int], sizes: Sequence[int]) -> Iterator[Block]:
    """Blocks of these sizes, and smaller ones at the far edges."""
    cuts = [
        [slice(start, min(start + size, length)) for start in range(0, length, size)]
        for length, size in zip(shape, sizes, strict=True)
    ]
    return product(*cuts)


def shape_of(block: Block) -> tuple[int, ...]:
    return tuple(each.stop - each.start for each in block)

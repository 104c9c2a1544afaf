"""Sizes: the run-time count, and rounding to powers of two."""

RUNTIME = 1 << 96
"""Stands in for the count that the caller passes.

Sizes, strides and offsets are all `multiple * count + constant`. With a stand-in this large they
stay plain integers that can be added, scaled and sorted, and `split_size` recovers both parts.
Anything else, such as a gcd or a comparison with a cache's size, must not see the stand-in.
"""

TYPICAL_COUNT = 64
"""What the planner takes a run-time count to be."""


def split_size(size: int) -> tuple[int, int]:
    """The multiple of the run-time count, and the constant, which may be negative."""
    multiple = (size + RUNTIME // 2) // RUNTIME
    return multiple, size - multiple * RUNTIME


def is_runtime(size: int) -> bool:
    return split_size(size)[0] != 0


def at_count(size: int, count: int) -> int:
    multiple, constant = split_size(size)
    return multiple * count + constant


def typical(size: int) -> int:
    """Its value for the typical count."""
    return at_count(size, TYPICAL_COUNT)


def round_up(size: int, multiple: int) -> int:
    return size + -size % multiple


def power_of_two_above(count: int) -> int:
    """`count` itself if it is one."""
    return 1 << (count - 1).bit_length()


def power_of_two_below(count: int) -> int:
    """`count` itself if it is one."""
    return 1 << (count.bit_length() - 1)

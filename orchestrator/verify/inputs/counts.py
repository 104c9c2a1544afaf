"""Chooses the counts with which to call a kernel that has a run-time size."""

import math
from bisect import bisect_left
from collections.abc import Iterable

from orchestrator.kernels.reduce import Reduce
from orchestrator.kernels.spec import Spec

LARGE_WORK = 1 << 24
"""A call with more multiply-adds than this is expensive, and gets fewer trials."""
_DENSE_COUNTS = {"m": 66, "n": 130, "batch": 5}
"""Every count up to these is tried, if that is cheap."""
_SPARSE_COUNTS = (2, 3, 7, 16, 31, 65, 127, 261)
_BIT_EXACT_COUNT = 67


def work_of(spec: Spec) -> int:
    """The cost of one call: its multiply-adds, plus one for each element of memory."""
    every = spec.operands()
    if isinstance(spec, Reduce):
        return 2 * every[0].extent
    results = sum(math.prod(operand.shape) for operand in every if operand.is_written)
    # Each result is a sum along the first operand's last axis.
    return results * every[0].shape[-1] + sum(operand.extent for operand in every)


def counts_for(spec: Spec, span: int) -> list[int | None]:
    """The counts needed to run all of the kernel's code, and many more if they are cheap.

    `span` is the size of the main tile. A kernel without a run-time size gets the one count None.
    """
    if spec.runtime_key is None:
        return [None]
    unit = _work_of_one(spec)
    dense = range(2, min(_DENSE_COUNTS[spec.runtime_key], math.isqrt(LARGE_WORK // unit)) + 1)
    sparse = (count for count in _SPARSE_COUNTS if count <= 3 or count * unit <= 2 * LARGE_WORK)
    return [0, *_allowed(spec, (1, *dense, *sparse, *_covering(span)))]


def bit_exact_count(spec: Spec) -> int | None:
    """The count for the `bit_exact` digest. It ignores the tile, so all targets get the same."""
    if spec.runtime_key is None:
        return None
    return _allowed(spec, [min(max(LARGE_WORK // _work_of_one(spec), 2), _BIT_EXACT_COUNT)])[0]


def _covering(span: int) -> list[int]:
    """Counts that run the main tile and each remainder tile.

    Remainder tiles have sizes that are powers of two. Each runs once as the last tile, and once
    with smaller ones after it.
    """
    powers = [1 << power for power in range((span - 1).bit_length())]
    all_smaller_tiles = max(max(powers, default=1) - 1, 1)
    return [*powers, all_smaller_tiles, span, 3 * span - 1]


def _work_of_one(spec: Spec) -> int:
    return max(work_of(spec.with_count(2)) - work_of(spec.with_count(1)), 1)


def _allowed(spec: Spec, counts: Iterable[int]) -> list[int]:
    """Clamps the counts to the largest that the recipe's leading dimensions and strides allow."""
    wanted = set(counts)
    possible = range(1, max(wanted) + 1)
    most = bisect_left(possible, True, key=lambda count: any(spec.with_count(count).mistakes()))
    return sorted({min(count, most) for count in wanted})

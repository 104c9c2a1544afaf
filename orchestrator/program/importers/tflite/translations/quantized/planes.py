"""Looks for a cheap formula that equals a nearly linear function of two bytes for every pair.

The formula is (a * slope + b * other slope + offset) >> bits, clipped. It needs no product of 64
bits, which a Cortex-M0 lacks and vector units are slow at. Only the few pairs that lie next to a
step can tell it from the function, so slopes near the real ones nearly always leave an offset.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from orchestrator.reference.kernels import Array

BYTES = np.arange(-128, 128, dtype=np.int64)
_REACH = 4
"""How far from the real slopes it looks."""
_NUDGES = sorted(product(range(-_REACH, _REACH + 1), repeat=2), key=lambda n: sum(map(abs, n)))


class Plane(NamedTuple):
    slopes: tuple[int, int]
    offset: int
    bits: int


def fit_plane(table: Array, slopes: Sequence[float], least: int, most: int) -> Plane | None:
    """`table` has the function for all of BYTES × BYTES, and is to be clipped to `least` and
    `most`. `slopes` are its real ones. No sum of the formula's terms overflows i32."""
    largest = int(128 * sum(map(abs, slopes))) + abs(int(table[128, 128])) + 4
    if (bits := 31 - largest.bit_length()) < 16:
        return None
    first, second = (round(each * 2**bits) for each in slopes)
    a, b = (each.ravel() for each in np.meshgrid(BYTES, BYTES, indexing="ij"))
    wanted = table.ravel().clip(least, most)
    # A pair asks for an offset from `lowest` to below the next step, unless it is clipped there.
    lowest = (wanted << bits) - a * first - b * second
    floors, ceilings = wanted > least, wanted < most
    if not floors.any() or not ceilings.any():
        return None
    # A nudge moves each bound so little that most pairs can never set one.
    sway = 2 * 256 * _REACH
    floors &= lowest >= lowest[floors].max() - sway
    ceilings &= lowest <= lowest[ceilings].min() + sway
    below, above = (np.stack([lowest[each], a[each], b[each]]) for each in (floors, ceilings))
    for i, j in _NUDGES:
        offset = int(((1, -i, -j) @ below).max())
        if offset < ((1, -i, -j) @ above).min() + (1 << bits):
            plane = Plane((first + i, second + j), offset, bits)
            return plane if 128 * sum(map(abs, plane.slopes)) + abs(offset) < 1 << 31 else None
    return None

"""Fills operands with test values, and describes what is wrong with them after a call."""

import math
from collections.abc import Iterable
from enum import Enum

import numpy as np

from orchestrator.dtypes import DType
from orchestrator.kernels.operand import Operand
from orchestrator.reference.blocks import Block, blocks
from orchestrator.reference.kernels import Array, Expectation

# Signalling NaNs: reading one spoils the result, and any arithmetic on one changes its bits.
POISON = {
    DType.F32: (0x7FA5A5A5).to_bytes(4, "little"),
    DType.F64: (0x7FF5A5A5A5A5A5A5).to_bytes(8, "little"),
    DType.I32: (0x7FA5A5A5).to_bytes(4, "little"),
    DType.I64: (0x7FF5A5A5A5A5A5A5).to_bytes(8, "little"),
    **dict.fromkeys((DType.I8, DType.U8, DType.BOOL), b"\xa5"),
}
LARGEST_INTEGER = 5
_SMALL_INTEGERS = np.array([n for n in range(-LARGEST_INTEGER, LARGEST_INTEGER + 1) if n], np.int8)


class Values(Enum):
    """The kinds of test values. Each one's text appears in failure messages."""

    INTEGERS = "small integers"
    POSITIVE = "positive terms"
    RANDOM = "random values"
    SPARSE = "a few random terms"
    SCALED = "random values at another scale"
    WIDE = "small integers at another scale"
    NOT_FINITE = "NaN and infinity"
    INFINITE_TERM = "one infinite term in each sum"
    NO_FINITE_RESULT = "NaN or infinity in every result"
    EXTREMES = "factors of -128 and 127"
    LEAST = "factors that are all -128"
    GREATEST = "factors that are all 127"
    OPPOSITE = "one factor all -128, the other all 127"


class Placement(Enum):
    """Where a trial's operands lie relative to the unmapped guard pages."""

    END = "ending at a guard page"
    START = "starting at a guard page"
    OFFSET = "offset by one element"

    def offset(self, alignment: int) -> int | None:
        """The value for `DriverBuffer.offset`."""
        return {Placement.END: None, Placement.START: 0, Placement.OFFSET: alignment}[self]


def elements(memory: Array, operand: Operand) -> Array:
    """A view of the operand's elements, without the padding."""
    strides = [step * memory.itemsize for step in operand.strides]
    return np.ndarray(operand.shape, memory.dtype, memory, strides=strides)


def distinct(view: Array) -> Array:
    """The view without its repeats along axes of stride 0, such as a matrix that batches share."""
    return view[tuple(slice(None if step else 1) for step in view.strides)]


def fill(view: Array, values: Values, random: np.random.Generator) -> None:
    view = distinct(view)
    for block in blocks(view.shape):
        part = view[block]
        if values not in (Values.RANDOM, Values.SPARSE, Values.SCALED):
            # No zeros, so that every term of every sum counts.
            part[...] = _SMALL_INTEGERS[random.integers(len(_SMALL_INTEGERS), size=part.shape)]
        elif view.dtype.kind == "f":
            part[...] = random.standard_normal(part.shape)
        else:
            limits = np.iinfo(view.dtype)
            part[...] = random.integers(limits.min, limits.max + 1, part.shape)
    if values is Values.NOT_FINITE:
        # So few that most results stay finite, and a NaN that leaks into one of those is noticed.
        view.flat[random.integers(view.size)] = random.choice([np.inf, -np.inf])
        if random.integers(2):
            view.flat[random.integers(view.size)] = np.nan


def keep_signs_only(array: Array) -> None:
    """Finite elements become 1, -1 or 0."""
    np.sign(array, out=array, where=np.isfinite(array))


def wrong_element(
    operand: Operand,
    memory: Array,
    expected: Expectation,
    hides_batch: bool = False,
    signed_zeros: bool = False,
) -> str | None:
    """Like `wrong_in_blocks`, for an expectation that covers the whole operand."""
    value, tolerance = (np.broadcast_to(each, operand.shape) for each in expected)
    parts = ((at, Expectation(value[at], tolerance[at])) for at in blocks(operand.shape))
    return wrong_in_blocks(operand, memory, parts, hides_batch, signed_zeros)


def wrong_in_blocks(
    operand: Operand,
    memory: Array,
    parts: Iterable[tuple[Block, Expectation]],
    hides_batch: bool = False,
    signed_zeros: bool = False,
) -> str | None:
    """Names the first wrong element of the first block that has one, and counts them all."""
    whole, finding, wrong = elements(memory, operand), None, 0
    for block, expected in parts:
        actual = whole[block]
        is_right = _is_right(actual, expected, signed_zeros)
        wrong += is_right.size - int(np.count_nonzero(is_right))
        if wrong and not finding:
            first = np.unravel_index(np.argmin(is_right), is_right.shape)
            index = [f"[{cut.start + i}]" for cut, i in zip(block, first, strict=True)]
            tolerance = expected.tolerance[first]
            within = f" within {tolerance:.2g}" if tolerance and actual.dtype.kind == "f" else ""
            name = operand.name + "".join(index[1:] if hides_batch else index)
            right = expected.value[first].astype(actual.dtype)
            finding = f"{name} is {actual[first]!s}, expected {right!s}{within}"
    if finding is None:
        return None
    return f"{finding}; {wrong} of {math.prod(operand.shape)} elements are wrong"


@np.errstate(all="ignore")
def _is_right(actual: Array, expected: Expectation, signed_zeros: bool) -> Array:
    if expected.value.dtype == actual.dtype and actual.dtype.kind != "f":
        # Bit for bit, since a bool's byte must be 0 or 1.
        bits = f"u{actual.itemsize}"
        return np.asarray(
            (actual.view(bits) == expected.value.view(bits)) | np.isposinf(expected.tolerance)
        )
    error = np.abs(actual.astype(np.float64) - expected.value)
    is_right = np.where(
        np.isfinite(expected.value),
        error <= expected.tolerance,
        (actual == expected.value) | (np.isnan(actual) & np.isnan(expected.value)),
    )
    if signed_zeros:
        is_right &= (actual != 0) | (np.signbit(actual) == np.signbit(expected.value))
    return np.asarray(is_right | np.isposinf(expected.tolerance))


def forbidden_change(operand: Operand, before: Array, after: Array, writes: bool) -> str | None:
    place = first_change(operand, before, after, writes)
    return None if place is None else describe_change(operand.name, place, in_padding=writes)


def first_change(operand: Operand, before: Array, after: Array, writes: bool) -> int | None:
    """Where the bits first differ. If the call `writes` the operand, only its padding counts."""
    bits = f"u{before.itemsize}"
    changed = before.view(bits) != after.view(bits)
    if writes:
        elements(changed, operand)[...] = False
    return int(np.argmax(changed)) if changed.any() else None


def describe_change(name: str, place: int, in_padding: bool) -> str:
    what = f"the padding of {name}" if in_padding else name
    return f"changed {what}, {place} elements from its start"

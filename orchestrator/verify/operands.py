"""An operand's memory: the values that go in, and what is wrong with those that come out."""

from enum import Enum

import numpy as np

from orchestrator.dtypes import DType
from orchestrator.kernels.operand import Operand
from orchestrator.kernels.reference import Array, Expectation

# Signalling NaNs: reading one spoils the result, and any arithmetic on one changes its bits.
POISON = {
    DType.F32: (0x7FA5A5A5).to_bytes(4, "little"),
    DType.F64: (0x7FF5A5A5A5A5A5A5).to_bytes(8, "little"),
    DType.I32: (0x7FA5A5A5).to_bytes(4, "little"),
}
LARGEST_INTEGER = 5
_SMALL_INTEGERS = np.array([n for n in range(-LARGEST_INTEGER, LARGEST_INTEGER + 1) if n], np.int8)


class Values(Enum):
    INTEGERS = "small integers"
    POSITIVE = "positive terms"
    RANDOM = "random values"
    SPARSE = "a few random terms"
    SCALED = "random values at another scale"
    WIDE = "small integers at another scale"
    NOT_FINITE = "NaN and infinity"
    INFINITE_TERM = "one infinite term in each sum"
    NO_FINITE_RESULT = "NaN or infinity in every result"


class Placement(Enum):
    END = "ending at a guard page"
    START = "starting at a guard page"
    OFFSET = "offset by one element"

    def offset(self, alignment: int) -> int | None:
        """As a `Buffer` has it."""
        return {Placement.END: None, Placement.START: 0, Placement.OFFSET: alignment}[self]


def elements(memory: Array, operand: Operand) -> Array:
    """A view of the operand's elements, without the padding."""
    strides = [step * memory.itemsize for step in operand.strides]
    return np.ndarray(operand.shape, memory.dtype, memory, strides=strides)


def poisoned(operand: Operand, dtype: DType) -> Array:
    """Padding stays poison, and so does all of an operand that must not be read."""
    return np.frombuffer(bytearray(POISON[dtype]) * operand.extent, dtype.numpy_name)


def fill(view: Array, values: Values, random: np.random.Generator) -> None:
    if values not in (Values.RANDOM, Values.SPARSE, Values.SCALED):
        # No zeros, so that every term of every sum counts.
        view[...] = _SMALL_INTEGERS[random.integers(len(_SMALL_INTEGERS), size=view.shape)]
    elif view.dtype.kind == "f":
        view[...] = random.standard_normal(view.shape)
    else:
        view[...] = random.integers(-(2**31), 2**31, view.shape)
    if values is Values.NOT_FINITE:
        # Few enough that most results stay finite, and would show a NaN that strays.
        view.flat[random.integers(view.size)] = random.choice([np.inf, -np.inf])
        if random.integers(2):
            view.flat[random.integers(view.size)] = np.nan


def wrong_element(
    operand: Operand,
    memory: Array,
    expected: Expectation,
    hides_batch: bool = False,
    signed_zeros: bool = False,
) -> str | None:
    actual = elements(memory, operand)
    with np.errstate(all="ignore"):
        error = np.abs(actual.astype(np.float64) - expected.value)
        is_right = np.where(
            np.isfinite(expected.value),
            error <= expected.tolerance,
            (actual == expected.value) | (np.isnan(actual) & np.isnan(expected.value)),
        )
    if signed_zeros:
        is_right &= (actual != 0) | (np.signbit(actual) == np.signbit(expected.value))
    is_right |= np.isposinf(expected.tolerance)
    if is_right.all():
        return None
    first = np.unravel_index(np.argmin(is_right), is_right.shape)
    tolerance = np.broadcast_to(expected.tolerance, actual.shape)[first]
    within = f" within {tolerance:.2g}" if tolerance else ""
    index = first[1:] if hides_batch else first
    return (
        f"{operand.name}{''.join(f'[{i}]' for i in index)} is {actual[first]!s}, expected "
        f"{expected.value[first].astype(actual.dtype)!s}{within}; "
        f"{is_right.size - np.count_nonzero(is_right)} of {is_right.size} elements are wrong"
    )


def forbidden_change(operand: Operand, before: Array, after: Array, writes: bool) -> str | None:
    bits = f"u{before.itemsize}"
    changed = before.view(bits) != after.view(bits)
    if writes:
        elements(changed, operand)[...] = False
    if not changed.any():
        return None
    what = f"the padding of {operand.name}" if writes else operand.name
    return f"changed {what}, {np.argmax(changed)} elements from its start"

"""Inputs that are the same on every host, and the form in which `bit_exact` outputs are hashed.

numpy's distributions may change between versions and call the host's libm. These values are made
from a hash by exact operations alone.
"""

import hashlib
import io
import math
from enum import Enum

import numpy as np

from orchestrator.dtypes import DType
from orchestrator.reference.blocks import blocks
from orchestrator.reference.kernels import Array

SUBNORMAL_SLOWDOWN = 8
"""The time limit is multiplied by this, since arithmetic on subnormals is slow."""


class ValuePattern(Enum):
    """A kind of test data.

    Nonzero numbers have full significands, so that a different rounding or order of operations
    changes the result.
    """

    SIGNED = "signed"
    POSITIVE = "positive"
    SMALL = "small"
    WIDE = "of many scales"
    MINUS_ZERO = "-0"
    ZEROS = "zeros of both signs"
    SUBNORMAL = "subnormal"
    NEARLY_SUBNORMAL = "with subnormal products"
    SPRINKLED = "with some zeros and subnormals"
    NOT_FINITE = "with some NaN and infinity"
    NEAR_ONE = "near 1"


def _hashed_words(seed: str, shape: tuple[int, ...]) -> Array:
    stream = hashlib.shake_128(seed.encode()).digest(8 * math.prod(shape))
    return np.frombuffer(stream, "<u8").reshape(shape)


def bit_exact_values(kind: ValuePattern, dtype: DType, shape: tuple[int, ...], seed: str) -> Array:
    values = np.empty(math.prod(shape), dtype.numpy_name)
    fill_bit_exact(values, kind, dtype, seed)
    return values.reshape(shape)


def fill_bit_exact(view: Array, kind: ValuePattern, dtype: DType, seed: str) -> None:
    """Fills `view` with values that depend only on its shape, `kind`, `dtype` and `seed`."""
    words = _hashed_words(seed, view.shape)
    planted = {}
    if kind is ValuePattern.NOT_FINITE and dtype.is_float:
        places = (words.ravel()[:3] % words.size).tolist()
        planted = dict(zip(places, [np.inf, np.nan, -np.inf], strict=False))
    start = 0
    for block in blocks(view.shape):
        values = _floats(kind, dtype, words[block]) if dtype.is_float else words[block]
        for place, number in planted.items():
            if start <= place < start + values.size:
                values.flat[place - start] = number
        view[block] = values
        start += values.size


def _floats(kind: ValuePattern, dtype: DType, words: Array) -> Array:
    """In each word, bit 0 is the sign, the next 11 pick an exponent, and 52 are the fraction."""
    limits = np.finfo(dtype.numpy_name)
    fraction = (words >> 12).astype(np.float64) / 2**52
    sign = np.where(words & 1, -1.0, 1.0)
    dice = (words >> 1 & 0x7FF).astype(np.int32)

    def scaled(least: int, span: int) -> Array:
        """Numbers with one of `span` exponents, from `least` up."""
        return np.asarray(np.ldexp(sign * (1 + fraction), least + dice % span))

    match kind:
        case ValuePattern.SIGNED | ValuePattern.NOT_FINITE:
            return scaled(-3, 4)
        case ValuePattern.POSITIVE:
            return np.abs(scaled(-3, 4))
        case ValuePattern.SMALL:
            return scaled(-8, 4)
        case ValuePattern.WIDE:
            return scaled(-12, 20)
        case ValuePattern.MINUS_ZERO:
            return np.full(words.shape, -0.0)
        case ValuePattern.ZEROS:
            return sign * 0
        case ValuePattern.SUBNORMAL:
            return scaled(limits.minexp - 4, 4)
        case ValuePattern.NEARLY_SUBNORMAL:
            return scaled(limits.minexp // 2 - 4, 4)
        case ValuePattern.NEAR_ONE:
            return sign * (1 + (fraction - 0.5) / 1024)
        case ValuePattern.SPRINKLED:
            zeros, subnormals = sign * 0, scaled(limits.minexp - 4, 4)
            return np.select([dice < 256, dice < 512], [zeros, subnormals], scaled(-3, 4))


def canonical_bytes(output: Array) -> bytes:
    """The output's bytes with all NaNs made alike, since CPUs differ in their sign and payload."""
    stream = io.BytesIO()
    for block in blocks(output.shape):
        part = output[block]
        if output.dtype.kind == "f":
            part = np.where(np.isnan(part), output.dtype.type(np.nan), part)
        stream.write(part.tobytes())
    return stream.getvalue()

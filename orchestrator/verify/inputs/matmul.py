"""Adjusts the inputs of a gemm or gemv so that an error in any one term changes the result."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from orchestrator.kernels.gemm import Gemm
from orchestrator.kernels.gemv import Gemv
from orchestrator.kernels.spec import Spec
from orchestrator.reference.blocks import BLOCK_ELEMENTS, blocks
from orchestrator.reference.kernels import Array, exact_limit
from orchestrator.verify.cases.kernel_memory import OperandMemory
from orchestrator.verify.cases.operands import LARGEST_INTEGER, Values, distinct, keep_signs_only

FEW_TERMS = 32
"""How many nonzero terms each sum has in a sparse trial."""
END_TERMS = 32
"""This many terms, half at each end of a sum, take turns to be infinite."""
NOT_FINITE = (np.nan, np.inf, -np.inf)
WIDE_EXPONENTS = (-12, -6, -3, *[-2, -1, 0, 1, 2] * 5, 3, 4, 6, 10)
"""Powers of two for an activation's argument, from its linear part to far beyond saturation."""
EXTREME_VALUES = (Values.EXTREMES, Values.LEAST, Values.GREATEST, Values.OPPOSITE)
"""For i8. Two products of -128 * -128 overflow 16 bits, and -128 has no negation. An instruction
that takes one factor as unsigned sees 127 as 255, whose products saturate in pairs."""
_TYPICAL_INTEGER = 3.3
"""The root mean square of the small integers that operands are filled with."""
_LARGEST_EXPONENT = 60


def adapt_inputs(
    spec: Gemm | Gemv,
    inputs: Mapping[str, OperandMemory],
    values: Values,
    turn: int,
    random: np.random.Generator,
) -> None:
    """Adjusts, in place, the generic values that `operands.fill` wrote.

    `inputs` has only the operands that the kernel reads. `turn` numbers the kernel's trials.
    """
    terms, scales = spec.k, _scales(spec, inputs)
    if values is Values.POSITIVE:
        for name, each in inputs.items():
            np.abs(each.array, out=each.array)
            if scales.get(name, 1) < 0:
                each.array *= -1
    if values in EXTREME_VALUES and "a" in inputs:
        _fill_with_extremes(
            [inputs[each.name] for each in spec.operands()[:2]], values, turn, random
        )
    if not spec.dtype.is_float:
        return
    a = inputs.get("a")
    if a and values is Values.SPARSE:
        _thin_out(distinct(a.elements), random)
        terms = FEW_TERMS
    elif a and values is not Values.RANDOM and terms * LARGEST_INTEGER**2 > exact_limit(spec.dtype):
        # K is at most 2^20, so sums of these are exact.
        keep_signs_only(a.array)
    if a and values is Values.NO_FINITE_RESULT:
        a.elements[..., 0] = NOT_FINITE[turn % len(NOT_FINITE)]
    if a and values is Values.INFINITE_TERM:
        # An unused vector lane may multiply a stray element by zero. That changes the result only
        # if the element is infinite.
        b = inputs["b"].elements.swapaxes(-1, -2) if "b" in inputs else inputs["x"].elements
        places = min(spec.k, END_TERMS)
        factor = b if turn % 2 else a.elements
        term = turn // 2 % places - places // 2  # A negative one counts from the end.
        factor[..., term] = np.inf
    if a and values is Values.SCALED:
        a.array *= 2.0 ** (turn % 4)
    elif values is not Values.RANDOM and is_smooth(spec):
        # Scale the terms so that the activation's argument has about this size.
        wanted = 2.0 ** WIDE_EXPONENTS[turn % len(WIDE_EXPONENTS)] if values is Values.WIDE else 1
        for name, scale in scales.items():
            size = _TYPICAL_INTEGER * math.sqrt(terms) if name == "a" else 1
            if values is not Values.SPARSE:
                size *= _TYPICAL_INTEGER
            inputs[name].array *= _power_of_two_near(wanted / (size * abs(scale)))


def stays_finite(spec: Spec, inputs: Mapping[str, Array]) -> bool:
    """Whether the inputs are finite, and no sum can overflow in any order."""
    if not spec.dtype.is_float:
        return True
    largest = {name: float(np.maximum(x.max(), -x.min())) for name, x in inputs.items()}
    if isinstance(spec, Gemm):
        product = spec.k * largest.pop("a", 0) * largest.pop("b", 0) * max(abs(spec.alpha), 1)
        bound = product + abs(spec.beta) * largest.pop("c", 0) + sum(largest.values())
    elif isinstance(spec, Gemv):
        bound = spec.k * largest.pop("a") * largest.pop("x") + sum(largest.values())
    else:
        bound = spec.terms * largest["x"]
    return 2 * bound < float(np.finfo(spec.dtype.numpy_name).max)


def is_smooth(spec: Gemm | Gemv) -> bool:
    """Whether it ends in tanh, sigmoid or gelu, which hide errors unless the sums are near 1."""
    return isinstance(spec, Gemm) and spec.activation not in (None, "relu")


def _fill_with_extremes(
    factors: Sequence[OperandMemory], values: Values, turn: int, random: np.random.Generator
) -> None:
    for position, factor in enumerate(factors):
        if values is Values.EXTREMES:
            is_least = random.integers(2, size=factor.array.size, dtype=bool)
        elif values is Values.OPPOSITE:
            is_least = np.array(position == turn % 2)
        else:
            is_least = np.array(values is Values.LEAST)
        factor.array[...] = np.where(is_least, np.int8(-128), np.int8(127))


def _thin_out(a: Array, random: np.random.Generator) -> None:
    """Leaves only a few elements in each row."""
    for block in blocks(a.shape[:-1], BLOCK_ELEMENTS // FEW_TERMS):
        rows = a[block]
        kept = random.integers(a.shape[-1], size=(*rows.shape[:-1], FEW_TERMS))
        survivors = np.take_along_axis(rows, kept, -1)
        rows[...] = 0
        np.put_along_axis(rows, kept, survivors, -1)


def _scales(spec: Gemm | Gemv, inputs: Mapping[str, OperandMemory]) -> dict[str, float]:
    """For each term of alpha*A*B + beta*C + bias, one of its operands and the term's factor."""
    every = {"a": spec.alpha, "c": spec.beta, "bias": 1.0} if isinstance(spec, Gemm) else {"a": 1.0}
    return {name: scale for name, scale in every.items() if name in inputs}


def _power_of_two_near(number: float) -> float:
    exponent = np.clip(np.round(np.log2(number)), -_LARGEST_EXPONENT, _LARGEST_EXPONENT)
    return float(2.0**exponent)

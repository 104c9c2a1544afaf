"""What every op offers, and the attributes that several share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Annotated, ClassVar

import numpy as np
from pydantic import BeforeValidator

from orchestrator.dtypes import TENSOR_TYPES, DType, spellings
from orchestrator.fields import Mistake, Settings, integer, listed, one_of
from orchestrator.ir.strides import Shape
from orchestrator.kernels.base import MAX_OPERAND_BYTES
from orchestrator.kernels.reduce import MAX_RANK
from orchestrator.program.primitives import Value
from orchestrator.reference.kernels import Array

Axis = Annotated[int, integer(-MAX_RANK, MAX_RANK - 1)]
Axes = Annotated[tuple[Axis, ...] | None, BeforeValidator(listed)]
Indices = Annotated[
    tuple[Annotated[int, integer(-(2**63), 2**63 - 1)], ...], BeforeValidator(listed)
]
Sizes = Annotated[
    tuple[Annotated[int, integer(1, MAX_OPERAND_BYTES)], ...], BeforeValidator(listed)
]
TensorType = Annotated[DType, one_of(*TENSOR_TYPES, aliases=spellings(TENSOR_TYPES))]

FLOATS = (DType.F32, DType.F64)
INTEGERS = (DType.I8, DType.U8, DType.I32, DType.I64)
NUMBERS = (*FLOATS, *INTEGERS)


class Op(Settings, ABC):
    """All that there is to say about one op: its shape rule, its lowering to primitives, and what
    the verifier needs. Its pydantic fields are a step's attributes."""

    name: ClassVar[str]
    arity: ClassVar[tuple[int, int]] = (1, 1)
    """The fewest and the most args."""
    types: ClassVar[tuple[DType, ...]] = FLOATS
    """Those that its args may have."""
    only_moves: ClassVar[bool] = False
    """Whether each element of the result is a copy of one in the args."""
    is_correctly_rounded: ClassVar[bool] = False
    """Whether right code gives the exact result wherever the dtype can hold that."""
    keeps_finite: ClassVar[bool] = False
    """Whether a result next to the dtype's largest number never rounds on to infinity."""
    hands_nan_on: ClassVar[bool] = True
    """Whether a NaN in an arg makes every result NaN that it takes part in."""
    factors: ClassVar[tuple[int, ...]] = ()
    """If it sums products, as a matmul does: the positions of the args that it multiplies."""
    addends: ClassVar[tuple[int, ...]] = ()
    """The positions of the args that it only adds, such as a bias."""
    is_stepwise: ClassVar[bool] = False
    """Whether its result changes only in jumps, although it is a float."""
    keeps_integers: ClassVar[bool] = False
    """Whether a constant of integers stays one as its first arg, whose type nothing else sets."""

    def arg_types(self, known: Sequence[DType | None], default: DType) -> list[DType]:
        """The type of each arg. One that has none yet, such as a number, takes that of the others,
        or else the `default`. Raises a Mistake."""
        return [common_type(known, self.types, default)] * len(known)

    def result_type(self, dtypes: Sequence[DType]) -> DType:
        return dtypes[0]

    @abstractmethod
    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        """Raises a Mistake if the shapes and the attributes do not fit together."""

    @abstractmethod
    def evaluate(self, args: Sequence[Array]) -> Array:
        """What numpy says, given floats as float64 and all else in its own type."""

    @abstractmethod
    def lower(self, args: Sequence[Value]) -> Value:
        """The op in primitives, which is what gets compiled."""

    def rounding(self, args: Sequence[Array], result: Array) -> Array | None:
        """How far from `result` right code may land given these very args, in units of eps.

        None if it only moves or picks values.
        """
        return None

    def extremes(self, args: Sequence[Array], dtype: DType) -> Array | None:
        """The largest intermediate value behind each result, if that can overflow before it.
        Infinity where code in this `dtype` promises no result."""
        return None

    def pole(self, args: Sequence[Array]) -> Array | None:
        """The quantity, such as a divisor, near whose zero the result is too sensitive to judge."""
        return None

    def margin(self, args: Sequence[Array]) -> Array | None:
        """For a result that jumps, as a comparison's does: how far the args are from a jump."""
        return None

    def dependents(self, marks: Sequence[Array], args: Sequence[Array] | None) -> Array:
        """A mask of the results that depend on a marked element of an arg: for these `args`, or
        without them for any."""
        # Traced as NaN. The other elements are 0.5 and not 1, since 1 to the power NaN is 1.
        traced = [np.where(each, np.float32("nan"), np.float32(0.5)) for each in marks]
        return np.asarray(np.isnan(self.evaluate(traced)))

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        """Of sum(upstream * result) by one arg, perhaps still broadcast. None if it has none.
        The verifier uses it to choose inputs, and to see which weights they check."""
        return None

    def is_affine(self, varies: Sequence[bool]) -> bool:
        """Whether the result is an affine function of the args that vary."""
        return self.only_moves or (bool(self.factors) and sum(varies[: len(self.factors)]) <= 1)

    def responsive_interval(self) -> tuple[float, float] | None:
        """For an activation that saturates: where its result still follows its arg."""
        return None

    def idle_args(self, shapes: Sequence[Shape], is_zero: Sequence[bool]) -> tuple[int, ...]:
        """The positions of the args that cannot matter, given those that are all zeros."""
        factors = self.factors[: len(shapes)]
        return tuple(i for i in factors if any(is_zero[other] for other in factors if other != i))

    def source_axes(self, shapes: Sequence[Shape], axis: int) -> list[int | None] | None:
        """Lets the verifier evaluate a large result in slabs along `axis`.

        For each arg, the axis along which to cut it likewise, or None if each slab needs all of it.
        The whole answer is None if the op mixes elements along `axis`.
        """
        return None

    def flops(self, shapes: Sequence[Shape]) -> int:
        """A function such as tanh counts as one."""
        return 0

    def __str__(self) -> str:
        return self.name


def common_type(
    known: Sequence[DType | None], allowed: Sequence[DType], default: DType, what: str = "args"
) -> DType:
    found = [each for each in dict.fromkeys(known) if each]
    if len(found) > 1:
        message = f"expected {what} of one type, got {' and '.join(found)}"
        raise Mistake(message, "convert one with op: cast")
    if found and found[0] not in allowed:
        message = f"expected {what} of {' or '.join(allowed)}, got {found[0]}"
        raise Mistake(message, "convert with op: cast")
    return found[0] if found else default if default in allowed else allowed[-1]


def summed_to(shape: Shape, array: Array) -> Array:
    """Sums over the axes along which an array of `shape` was broadcast."""
    array = np.asarray(np.sum(array, tuple(range(np.ndim(array) - len(shape)))))
    return np.asarray(array.sum(tuple(i for i, n in enumerate(shape) if n == 1), keepdims=True))


def broadcast(shapes: Sequence[Shape], what: str = "shapes") -> Shape:
    rank = max(map(len, shapes))
    result = []
    for sizes in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True):
        if len(stretched := sorted(set(sizes) - {1})) > 1:
            raise Mistake(
                f"expected {what} that broadcast, but {stretched[0]} meets {stretched[1]}",
                "counted from the last axis, sizes must be equal or 1",
            )
        result.append(max(sizes))
    return tuple(result)


def broadcast_axes(shapes: Sequence[Shape], from_end: int) -> list[int | None]:
    """Each shape's axis at this negative index; None for a shape that is stretched there."""
    return [
        len(shape) + from_end if len(shape) >= -from_end and shape[from_end] > 1 else None
        for shape in shapes
    ]


def resolve_axes(axes: Sequence[int], shape: Shape, key: str) -> tuple[int, ...]:
    """In the order given, with none negative."""
    rank = len(shape)
    for axis in axes:
        if not -rank <= axis < rank:
            mend = f"use {-rank} to {rank - 1}" if rank else "reshape it to [1] first"
            raise Mistake(f"expected an axis of {list(shape)}, got {axis}", mend, key)
    resolved = tuple(axis % rank for axis in axes)
    if len(set(resolved)) < len(resolved):
        raise Mistake(f"expected each axis once, got {list(axes)}", "remove the repeat", key)
    return resolved


def sum_rounding(total: Array, magnitude: Array, terms: int) -> Array:
    """For a sum in any order, where `magnitude` is the sum of the terms' absolute values.

    Roundings of either sign grow as the root of their number. Equal terms round the same way
    each time, which only adds up as far as the terms have one sign.
    """
    size = np.abs(total)
    one_sided = np.where(magnitude > 0, size / magnitude, 0)
    return np.asarray((1 + math.sqrt(terms) / 6) * magnitude + terms / 12 * one_sided * size)

"""Casts, and the ops that round to whole numbers."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from orchestrator.dtypes import TENSOR_TYPES, DType
from orchestrator.ir.expr import Expr, as_byte, equal, select
from orchestrator.ir.math import rounding
from orchestrator.ir.math.conversion import cast
from orchestrator.program.ops.base import NUMBERS, Op, TensorType
from orchestrator.program.ops.elementwise import Elementwise, Ufunc
from orchestrator.reference.kernels import Array


class Cast(Elementwise):
    """Integers wrap around. A float becomes an integer by dropping its fraction; it saturates,
    and NaN becomes 0. Whatever is not 0 becomes true."""

    name = "cast"
    types = TENSOR_TYPES
    error = 0.5
    is_correctly_rounded = True
    hands_nan_on = False
    keeps_integers = True

    dtype: TensorType = Field(description="The new type.")

    def result_type(self, dtypes: Sequence[DType]) -> DType:
        return self.dtype

    def evaluate(self, args: Sequence[Array]) -> Array:
        (x,), wanted = args, np.dtype(self.dtype.numpy_name)
        if self.dtype.is_float:
            return x.astype(np.float64)
        if x.dtype.kind != "f" or self.dtype is DType.BOOL:
            return x.astype(wanted)
        least, most = self.dtype.limits
        is_too_high = x >= float(most + 1)
        inside = np.where(is_too_high | np.isnan(x), 0, np.maximum(x, float(least)))
        return np.where(is_too_high, wanted.type(most), inside.astype(wanted))

    def margin(self, args: Sequence[Array]) -> Array | None:
        (x,) = args
        if self.dtype is DType.BOOL:
            return x
        return None if self.dtype.is_float else _from_whole(x)

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        return upstream

    def expression(self, terms: Sequence[Expr]) -> Expr:
        (x,) = terms
        return 1 - as_byte(equal(x, 0)) if self.dtype is DType.BOOL else cast(x, self.dtype)

    def is_affine(self, varies: Sequence[bool]) -> bool:
        return self.dtype.is_float


class _Stepwise(Ufunc):
    is_stepwise = True

    def margin(self, args: Sequence[Array]) -> Array:
        return _from_whole(args[0])

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        return None


class Floor(_Stepwise):
    name = "floor"
    ufunc = np.floor

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return rounding.floor(terms[0])


class Ceil(_Stepwise):
    name = "ceil"
    ufunc = np.ceil

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return rounding.ceil(terms[0])


class Round(_Stepwise):
    """To the nearest whole number, and from a half to the even one."""

    name = "round"
    ufunc = np.rint

    def margin(self, args: Sequence[Array]) -> Array:
        return _from_whole(args[0] - 0.5)

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return rounding.rint(terms[0])


class Sign(_Stepwise):
    name = "sign"
    ufunc = np.sign
    types = NUMBERS

    def margin(self, args: Sequence[Array]) -> Array:
        return args[0]

    def expression(self, terms: Sequence[Expr]) -> Expr:
        (x,) = terms
        rest = abs(x) if x.dtype.is_float else x  # As in numpy, -0 gives 0.
        return select(x > 0, 1, x if x.dtype is DType.U8 else select(x < 0, -1, rest))


def _from_whole(x: Array) -> Array:
    return np.asarray(x - np.rint(x))


OPS: list[type[Op]] = [Cast, Floor, Ceil, Round, Sign]

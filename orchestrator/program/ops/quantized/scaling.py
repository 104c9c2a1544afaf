"""The ops that take numbers from one scale to another."""

from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from orchestrator.dtypes import DType, spellings
from orchestrator.fields import Mistake, Switch, integer, one_of
from orchestrator.ir.expr import Expr, convert, nearest_integer, select
from orchestrator.ir.math import fixed_point
from orchestrator.ir.math.floats import bits, bits_of
from orchestrator.ir.math.ordering import at_most
from orchestrator.program.ops.base import Op, common_type
from orchestrator.program.ops.elementwise import Elementwise
from orchestrator.program.ops.quantized.multipliers import Saturation, lower_rescale
from orchestrator.program.primitives import Constant, Expansion, Map, Value, elementwise
from orchestrator.reference.kernels import Array

_BYTES = (DType.I8, DType.U8)
_ByteType = Annotated[DType, one_of(*_BYTES, aliases=spellings(_BYTES))]
_Byte = Annotated[int, integer(-128, 255)]


class _Scaling(Elementwise):
    def arg_types(self, known: Sequence[DType | None], default: DType) -> list[DType]:
        """The first arg is followed by a scale, or by a multiplier and a shift."""
        x, *factors = known
        dtype, what = (
            (DType.F32, "a scale") if len(factors) == 1 else (DType.I32, "a multiplier and a shift")
        )
        return [
            common_type([x], self.types, default, "a first arg"),
            *(common_type([each], [dtype], dtype, what) for each in factors),
        ]

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        """As if nothing were rounded."""
        return None if position else np.asarray(upstream * self.slope(*args[1:]))

    def slope(self, factor: Array, shift: Array | None = None) -> Array:
        """The result's rise for each unit of x, given the other args."""
        return factor if shift is None else np.ldexp(factor.astype(float), shift - 31)


class Rescale(_Scaling):
    """x * multiplier * 2^(shift - 31), rounded twice as in TFLite Micro."""

    name = "rescale"
    arity = (3, 3)
    types = (DType.I32,)

    def evaluate(self, args: Sequence[Array]) -> Array:
        return np.asarray(_rescaled(*args), np.int32)

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return fixed_point.rescale(*terms)

    def lower(self, args: Sequence[Value]) -> Value:
        return lower_rescale(args)


class _ToBytes(_Scaling):
    hands_nan_on = False

    zero_point: _Byte = Field(0, description="The result that stands for 0.")
    dtype: _ByteType = Field(DType.I8, description="The result's type.")

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        least, most = self.dtype.limits
        for key, number in self:
            if isinstance(number, int) and not least <= number <= most:
                message = f"expected a number that {self.dtype} can hold, got {number}"
                raise Mistake(message, f"use {least} to {most}, or another dtype", key)
        if self._saturation.least > self._saturation.most:
            raise Mistake("expected min to be at most max", "swap them", "min")
        return self

    @property
    def _saturation(self) -> Saturation:
        least, most = self.dtype.limits
        return Saturation(self.zero_point, int(least), int(most), self.dtype)

    @property
    def limits(self) -> tuple[int, int]:
        return self._saturation.least, self._saturation.most

    def result_type(self, dtypes: Sequence[DType]) -> DType:
        return self.dtype

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        least, most = self.limits
        is_inside = (result > least) & (result < most)
        return super().gradient(position, args, result, upstream * is_inside)

    def _saturated(self, whole: Array) -> Array:
        zero_point, least, most, dtype = self._saturation
        return np.asarray(np.clip(whole + zero_point, least, most)).astype(dtype.numpy_name)

    def _from_tie(self, x: Array) -> Array:
        """Without a sign, which would jump at each whole number. Where it saturates are no ties."""
        zero_point, least, most, _ = self._saturation
        inside = np.clip(x, least - zero_point, most - zero_point)
        return np.asarray(np.abs(inside - np.floor(inside) - 0.5))

    def _in_range(self, x: Expr) -> Expr:
        """A float, clipped so that the zero point can be added. NaN gives the least."""
        zero_point, least, most, _ = self._saturation
        return at_most(select(x > least - zero_point, x, least - zero_point), most - zero_point)


class Requantize(_ToBytes):
    """From a sum to a byte. With a multiplier and a shift it rounds as `rescale` does, and with a
    scale as ONNX does: in f32, and from a half to the even number."""

    name = "requantize"
    arity = (2, 3)
    types = (DType.I32,)

    min: _Byte | None = Field(None, description="The least result. Default: the type's.")
    max: _Byte | None = Field(None, description="The greatest result. Default: the type's.")

    @property
    def _saturation(self) -> Saturation:
        least, most = self.dtype.limits
        least = least if self.min is None else self.min
        most = most if self.max is None else self.max
        return Saturation(self.zero_point, int(least), int(most), self.dtype)

    def evaluate(self, args: Sequence[Array]) -> Array:
        if len(args) == 3:
            return self._saturated(_rescaled(*args))
        with np.errstate(all="ignore"):
            product = args[0].astype(np.float32) * args[1].astype(np.float32)
        return self._saturated(np.where(np.isnan(product), -np.inf, np.rint(product)))

    def margin(self, args: Sequence[Array]) -> Array | None:
        return self._from_tie(args[0] * args[1]) if len(args) == 2 else None

    def expression(self, terms: Sequence[Expr]) -> Expr:
        if len(terms) == 3:
            return self._saturation.clip_and_add(fixed_point.rescale(*terms))
        x, scale = terms
        whole = nearest_integer(self._in_range(convert(x, DType.F32) * scale))
        return convert(whole + self.zero_point, self.dtype)

    def lower(self, args: Sequence[Value]) -> Value:
        if len(args) == 3:
            return lower_rescale(args, self._saturation)
        if isinstance(args[1], Constant) and (np.abs(args[1].array) <= 0.5).all():
            return elementwise(self._with_small_scale, *args)
        return super().lower(args)

    def _with_small_scale(self, x: Expr, scale: Expr) -> Expr:
        """The product then fits an i32, which is quicker to clip than a float."""
        whole = nearest_integer(convert(x, DType.F32) * scale)
        return self._saturation.clip(whole + self.zero_point)


class Quantize(_ToBytes):
    """round(x / scale) + zero_point, saturated. NaN gives the zero point."""

    name = "quantize"
    arity = (2, 2)
    types = (DType.F32,)

    ties: Annotated[str, one_of("even", "away")] = Field(
        "even", description="Where a half goes: to the even number, or away from zero."
    )

    def evaluate(self, args: Sequence[Array]) -> Array:
        with np.errstate(all="ignore"):
            ratio = (args[0].astype(np.float32) / args[1].astype(np.float32)).astype(np.float64)
        ratio = np.where(np.isnan(ratio), 0, ratio)
        away = np.trunc(ratio + np.copysign(0.5, ratio))
        return self._saturated(np.rint(ratio) if self.ties == "even" else away)

    def margin(self, args: Sequence[Array]) -> Array:
        return self._from_tie(args[0] / args[1])

    def slope(self, factor: Array, shift: Array | None = None) -> Array:
        return 1 / factor

    def expression(self, terms: Sequence[Expr]) -> Expr:
        ratio = terms[0] / terms[1]
        # `is_nan` raises `invalid` on ARMv7, and is a call in soft float.
        is_nan = bits(ratio) << 1 > bits_of(np.inf, DType.F32) << 1
        inside = self._in_range(select(is_nan, 0, ratio))
        if self.ties == "even":
            return convert(nearest_integer(inside) + self.zero_point, self.dtype)
        halves = fixed_point.lowered_if_negative(convert(inside + inside, DType.I32))
        return convert(fixed_point.rounding_shift(halves, 0, self.zero_point), self.dtype)


class Dequantize(_Scaling):
    """(x - zero_point) * scale"""

    name = "dequantize"
    arity = (2, 2)
    types = (*_BYTES, DType.I32)
    error = 1

    zero_point: Annotated[int, integer(-(2**31), 2**31 - 1)] = Field(
        0, description="The x that stands for 0."
    )
    each_call: Switch = Field(
        False, description="Store a constant x as it is, and convert it in each call."
    )

    def result_type(self, dtypes: Sequence[DType]) -> DType:
        return DType.F32

    def evaluate(self, args: Sequence[Array]) -> Array:
        x, scale = args
        return np.asarray((x.astype(np.int64) - self.zero_point).astype(np.int32) * scale)

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        return np.asarray(upstream * (args[0] - float(self.zero_point) if position else args[1]))

    def expression(self, terms: Sequence[Expr]) -> Expr:
        x, scale = terms
        return convert(convert(x, DType.I32) - self.zero_point, DType.F32) * scale

    def lower(self, args: Sequence[Value]) -> Value:
        y = super().lower(args)
        assert isinstance(y, Map)
        is_kept = self.each_call and isinstance(args[0], Constant) and args[0].array.size > 1
        return Expansion(y.dtype, y.shape, y.operands, y.expr) if is_kept else y


def _rescaled(x: Array, multiplier: Array, shift: Array) -> Array:
    """In i64, by division and remainders."""
    shift = np.clip(shift.astype(np.int64), -31, 31)
    raised = (x * 2 ** np.maximum(shift, 0)).astype(np.int32)
    quotient, rest = np.divmod(raised * multiplier.astype(np.int64), 2**31)
    high = np.minimum(quotient + (rest >= 2**30), 2**31 - 1)
    divisor = 2 ** np.maximum(-shift, 0)
    quotient, rest = np.divmod(np.abs(high), divisor)
    return np.asarray(np.sign(high) * (quotient + (2 * rest >= divisor)))


OPS: list[type[Op]] = [Rescale, Requantize, Quantize, Dequantize]

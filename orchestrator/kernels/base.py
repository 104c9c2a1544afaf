"""What every kind of kernel offers, and the keys that they share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator

from orchestrator.dtypes import FACTOR_TYPES, KERNEL_TYPES, DType, spellings
from orchestrator.fields import Mistake, Settings, expected, one_of, parse_integer
from orchestrator.kernels.operand import Operand

MAX_DIMENSION = 1 << 20
MAX_OPERAND_BYTES = 1 << 30
MAX_I8_TERMS = (2**31 - 1) // (-128 * -128)
"""A sum of so many products of i8 always fits in an i32."""

Element = Annotated[DType, one_of(*KERNEL_TYPES, aliases=spellings(KERNEL_TYPES))]
Factor = Annotated[DType, one_of(*FACTOR_TYPES, aliases=spellings(FACTOR_TYPES))]
StorageOrder = Annotated[Literal["row", "col"], one_of("row", "col")]


def _parse_dimension(value: object) -> int:
    if str(value).lower() == "runtime":
        raise expected("a fixed size", value, "only a gemm's m, n or batch may be runtime")
    return parse_integer(value, 1, MAX_DIMENSION)


Dimension = Annotated[int, BeforeValidator(_parse_dimension)]


def overflow_mistakes(dtype: DType, k: int, alpha: float = 1) -> Iterator[Mistake]:
    """A product of i8 is exact for all inputs, so one that could overflow is refused."""
    if dtype is not DType.I8 or abs(alpha) * k <= MAX_I8_TERMS:
        return
    if k > MAX_I8_TERMS:
        yield Mistake(
            f"expected at most {MAX_I8_TERMS} for i8, got {k}: "
            "so many terms of -128 * -128 overflow an i32",
            "split k among several calls",
            "k",
        )
    else:
        yield Mistake(
            f"expected at most {MAX_I8_TERMS // k} in magnitude for i8, got {alpha:g}: "
            f"alpha times {k} terms of -128 * -128 overflows an i32",
            "scale the result after the call",
            "alpha",
        )


class BaseSpec(Settings, ABC):
    dtype: DType
    """That of the factors, or of the terms of a reduction."""

    @property
    def accumulator(self) -> DType:
        """The type of the sums, of what is added to them, and of the result."""
        return DType.I32 if self.dtype is DType.I8 else self.dtype

    @abstractmethod
    def operands(self) -> tuple[Operand, ...]:
        """The pointer parameters in order; the last is the result."""

    @abstractmethod
    def formula(self) -> str: ...

    @property
    def shape_key(self) -> tuple[int, ...]:
        """The (m, n, k) by which a sweep's lookup function finds this kernel."""
        return ()

    @property
    def runtime_key(self) -> str | None:
        """The key that is `runtime`, whose value the caller passes as the last parameter."""
        return None

    @property
    def max_count(self) -> int | None:
        """The largest count that the given leading dimensions and strides have room for."""
        return None

    @property
    def packed_b_bytes(self) -> int | None:
        return None

    def with_count(self, count: int) -> Self:
        """The fixed kernel that a call with this count amounts to."""
        return self.model_copy(update={self.runtime_key: count}) if self.runtime_key else self

    def mistakes(self) -> Iterator[Mistake]:
        """The conflicts between keys that are each valid by themselves."""
        # With a count of 1, the strides that a run-time count multiplies would not show.
        for operand in self.with_count(2).operands():
            if (size := operand.bytes) > MAX_OPERAND_BYTES:
                yield Mistake(
                    f"expected at most {MAX_OPERAND_BYTES} bytes in {operand.name}, got {size}",
                    "split the work into several calls",
                )

"""The rounding operations of quantised arithmetic, in the instructions that each CPU has."""

from llvmlite import ir

from orchestrator.codegen.builder.vectors import VectorBuilder, width_of
from orchestrator.dtypes import DType

_ALL_WHOLE = 1.5 * 2**23
"""An f32 near this has no bits for a fraction."""
_ALL_WHOLE_BITS = 0x4B400000


def multiply_fraction(vectors: VectorBuilder, x: ir.Value, fraction: ir.Value) -> ir.Value:
    """Read as signed, the fraction is one less. So x is added to the signed product."""
    builder, wide, width = vectors.builder, vectors.of_type(DType.I64), width_of(x)
    product = builder.mul(*(vectors.convert(each, DType.I64) for each in (x, fraction)))
    rounded = builder.add(product, wide.constant(2**31, width))
    return builder.add(x, wide.convert(builder.lshr(rounded, wide.constant(32, width)), DType.I32))


def halving_add(vectors: VectorBuilder, x: ir.Value, y: ir.Value) -> ir.Value:
    """Told that the sum cannot overflow, LLVM takes a halving addition where there is one."""
    total = vectors.builder.add(x, y, flags=["nsw"])
    return vectors.builder.ashr(total, vectors.constant(1, width_of(x)))


def nearest_integer(vectors: VectorBuilder, x: ir.Value) -> ir.Value:
    offset = vectors.of_type(DType.I32).constant(_ALL_WHOLE_BITS, width_of(x))
    total = vectors.add(x, vectors.constant(_ALL_WHOLE, width_of(x)))
    return vectors.builder.sub(vectors.builder.bitcast(total, offset.type), offset)

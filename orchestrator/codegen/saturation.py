"""From i32 to the nearest i8 or u8."""

from llvmlite import ir

from orchestrator.codegen.builder.llvm import call_intrinsic, shuffle
from orchestrator.codegen.builder.vectors import VectorBuilder, vector_of, width_of
from orchestrator.dtypes import DType
from orchestrator.target.model import Narrowing

_BYTE, _HALF, _WORD = ir.IntType(8), ir.IntType(16), ir.IntType(32)
_NARROWING_LANES = 4
"""Those of NEON and Helium."""


def saturate(vectors: VectorBuilder, x: ir.Value, dtype: DType) -> ir.Value:
    narrowing, width = vectors.facts.saturating_narrow, width_of(x)
    if width == 1 and not vectors.facts.has_conditional_moves:
        return _by_one_branch(vectors, x, dtype)
    if narrowing and width == _NARROWING_LANES and dtype is DType.I8:
        return (_within_lanes if narrowing is Narrowing.VQMOVNB else _by_packing)(vectors, x)
    # With `select`, LLVM would not find ARM's `ssat`.
    least, most = (vectors.constant(each, width) for each in dtype.limits)
    return vectors.convert(vectors.call("smin", vectors.call("smax", x, least), most), dtype)


def _by_one_branch(vectors: VectorBuilder, x: ir.Value, dtype: DType) -> ir.Value:
    """Two comparisons would each need a branch, and a register for their bound."""
    builder, result = vectors.builder, [x]
    wrapped = vectors.of_type(dtype).convert(vectors.convert(x, dtype), DType.I32)
    with vectors.flow.when("saturate", vectors.compare("!=", wrapped, x), result):
        result[0] = builder.xor(builder.ashr(x, _WORD(31)), _WORD(int(dtype.limits[1])))
    return vectors.convert(result[0], dtype)


def _by_packing(vectors: VectorBuilder, x: ir.Value) -> ir.Value:
    builder = vectors.builder
    halves = _narrow(vectors, "v4i16", vector_of(_HALF, 4), x)
    whole = shuffle(builder, halves, ir.Constant(halves.type, ir.Undefined), range(8))
    packed = _narrow(vectors, "v8i8", vector_of(_BYTE, 8), whole)
    # LLVM keeps a vector of four bytes in wider lanes, unless it is only a word to be stored.
    word = builder.extract_element(builder.bitcast(packed, vector_of(_WORD, 2)), _WORD(0))
    return builder.bitcast(word, vector_of(_BYTE, 4))


def _within_lanes(vectors: VectorBuilder, x: ir.Value) -> ir.Value:
    """As short as a minimum and a maximum, whose bounds would take two of the eight registers."""
    value, options = x, [_WORD(0)] * 3
    for suffix, kind in (
        ("v8i16.v4i32", vector_of(_HALF, 8)),
        ("v16i8.v8i16", vector_of(_BYTE, 16)),
    ):
        value = _narrow(vectors, suffix, kind, ir.Constant(kind, ir.Undefined), value, *options)
    return vectors.convert(vectors.builder.bitcast(value, x.type), DType.I8)


def _narrow(vectors: VectorBuilder, suffix: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    name = f"llvm.{vectors.facts.saturating_narrow}.{suffix}"
    return call_intrinsic(vectors.builder, name, result, *arguments)

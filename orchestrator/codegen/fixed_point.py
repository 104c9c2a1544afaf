"""The rounding operations of quantised arithmetic, in the instructions that each CPU has."""

from collections.abc import Callable

from llvmlite import ir

from orchestrator.codegen.builder.vectors import VectorBuilder, vector_of, width_of
from orchestrator.dtypes import DType
from orchestrator.target.model import HighMultiply

_ROUNDER = 1.5 * 2**23
"""An f32 near this has no bits for a fraction. So adding it rounds a number to a whole one, which
is then the difference between the sum's bits and its own."""
_ROUNDER_BITS = 0x4B400000
_LEAST_I32_BITS = 0xCF000000
"""Those of -2^31 as an f32."""
_DOUBLING_LANES = 4
"""Those of NEON and Helium."""


def multiply_fraction(vectors: VectorBuilder, x: ir.Value, fraction: ir.Value) -> ir.Value:
    facts, width = vectors.facts, width_of(x)
    if width > 1 and facts.doubling_multiply and width <= _DOUBLING_LANES:
        return _by_doubling(vectors, x, fraction)
    kind = facts.high_multiply if width == 1 else facts.vector_high_multiply
    return _FRACTION_EMITTERS[kind](vectors, x, fraction)


def multiply_widened(vectors: VectorBuilder, x: ir.Value, y: ir.Value) -> ir.Value:
    """For two i64 that were i32. Without a long multiplication, LLVM would call a helper."""
    if vectors.facts.high_multiply is not HighMultiply.NONE:
        return vectors.multiply(x, y)
    builder, words = vectors.builder, vectors.of_type(DType.I32)
    x, y = (vectors.convert(each, DType.I32) for each in (x, y))
    digit, mask = words.constant(16, 1), words.constant(0xFFFF, 1)
    x_low, y_low = (builder.and_(each, mask) for each in (x, y))
    x_high, y_high = (builder.ashr(each, digit) for each in (x, y))
    first = builder.add(builder.mul(x_high, y_low), builder.lshr(builder.mul(x_low, y_low), digit))
    second = builder.add(builder.mul(x_low, y_high), builder.and_(first, mask))
    carries = builder.add(builder.ashr(first, digit), builder.ashr(second, digit))
    halves = builder.mul(x, y), builder.add(builder.mul(x_high, y_high), carries)
    low, high = (builder.zext(each, vectors.element) for each in halves)
    return builder.or_(low, builder.shl(high, vectors.constant(32, 1)))


def shift_right(vectors: VectorBuilder, x: ir.Value, places: ir.Value) -> ir.Value:
    """Without an instruction for it, x is multiplied by 2^(31 - places). That power is made as a
    float, and negative, so that an i32 holds it."""
    builder, width = vectors.builder, width_of(x)
    if vectors.facts.shifts_each_lane or width == 1 or isinstance(places, ir.Constant):
        return builder.ashr(x, places)
    floats, wide = vectors.of_type(DType.F32), vectors.of_type(DType.I64)
    exponent = builder.shl(places, vectors.constant(23, width))
    bits = builder.sub(vectors.constant(_LEAST_I32_BITS, width), exponent)
    power = floats.convert(builder.bitcast(bits, vector_of(floats.element, width)), DType.I32)
    product = builder.sub(wide.constant(0, width), _wide_product(vectors, x, power))
    return wide.convert(builder.lshr(product, wide.constant(31, width)), DType.I32)


def halving_add(vectors: VectorBuilder, x: ir.Value, y: ir.Value) -> ir.Value:
    """Told that the sum cannot overflow, LLVM takes a halving addition where there is one."""
    total = vectors.builder.add(x, y, flags=["nsw"])
    return vectors.builder.ashr(total, vectors.constant(1, width_of(x)))


def nearest_integer(vectors: VectorBuilder, x: ir.Value) -> ir.Value:
    if vectors.facts.rounds_to_even:
        return vectors.convert(vectors.call("roundeven", x), DType.I32)
    integers, width = vectors.of_type(DType.I32), width_of(x)
    zero, offset = (integers.constant(each, width) for each in (0, _ROUNDER_BITS))
    total = vectors.builder.bitcast(vectors.add(x, vectors.constant(_ROUNDER, width)), zero.type)
    # The bits of a negative total would wrap around.
    return vectors.builder.sub(integers.call("smax", total, zero), offset)


def _by_doubling(vectors: VectorBuilder, x: ir.Value, fraction: ir.Value) -> ir.Value:
    assert vectors.facts.doubling_multiply
    width = width_of(x)
    half = vectors.builder.lshr(fraction, vectors.constant(1, width))
    lanes = [lane if lane < width else None for lane in range(_DOUBLING_LANES)]
    factors = (vectors.shuffle(each, None, lanes) for each in (x, half))
    product = vectors.call(vectors.facts.doubling_multiply, *factors)
    return vectors.shuffle(product, None, range(width))


def _by_widening(vectors: VectorBuilder, x: ir.Value, fraction: ir.Value) -> ir.Value:
    """Read as signed, the fraction is one less. So x is added to the signed product's upper half.
    In this form, all of it is ARM's `smmlar`."""
    builder, wide, width = vectors.builder, vectors.of_type(DType.I64), width_of(x)
    product = _wide_product(vectors, x, fraction)
    half = wide.constant(2**31, width)
    if vectors.facts.high_multiply is not HighMultiply.ACCUMULATING or width > 1:
        return builder.add(x, _upper_half(wide, builder.add(product, half)))
    raised = builder.shl(builder.zext(x, product.type), wide.constant(32, width))
    return _upper_half(wide, builder.add(product, builder.or_(raised, half)))


def _by_halves(vectors: VectorBuilder, x: ir.Value, fraction: ir.Value) -> ir.Value:
    """The lower half's top bit says whether to round up."""
    builder, wide = vectors.builder, vectors.of_type(DType.I64)
    product = _wide_product(vectors, x, fraction)
    carry = builder.lshr(builder.mul(x, fraction), vectors.constant(31, width_of(x)))
    return builder.add(builder.add(_upper_half(wide, product), x), carry)


def _by_even_lanes(vectors: VectorBuilder, x: ir.Value, fraction: ir.Value) -> ir.Value:
    """The odd lanes are moved down, for a second multiplication.

    SSE2's is unsigned. There 2^31 is added to x, and half of the fraction is taken off the result.
    """
    builder, width = vectors.builder, width_of(x)
    is_signed = vectors.facts.has_integer_multiply
    wide, lanes = vectors.of_type(DType.I64), width // 2
    if lanes == 1:
        return _by_widening(vectors, x, fraction)
    first = x if is_signed else builder.xor(x, vectors.constant(-(2**31), width))
    odd = [builder.bitcast(each, vector_of(wide.element, lanes)) for each in (first, fraction)]
    places, shift_down = wide.constant(32, lanes), builder.ashr if is_signed else builder.lshr
    even = [builder.shl(each, places) for each in odd]
    products = (builder.mul(*(shift_down(each, places) for each in pair)) for pair in (even, odd))
    rounded = (builder.add(each, wide.constant(2**31, lanes)) for each in products)
    from_even, from_odd = (builder.bitcast(each, x.type) for each in rounded)
    picks = [width + lane if lane % 2 else lane + 1 for lane in range(width)]
    high = vectors.shuffle(from_even, from_odd, picks)
    if is_signed:
        return builder.add(high, x)
    return builder.sub(high, builder.lshr(fraction, vectors.constant(1, width)))


def _by_pieces(vectors: VectorBuilder, x: ir.Value, fraction: ir.Value) -> ir.Value:
    """Long multiplication with digits of 16 bits. None of its sums overflows. Unlike in
    `multiply_widened`, one factor is unsigned, and only the rounded upper half is wanted."""
    builder = vectors.builder
    one, digit, mask = (vectors.constant(each, 1) for each in (1, 16, 0xFFFF))
    if isinstance(fraction, ir.Constant):
        # LLVM would load it whole, and split it each time.
        high, low = map(vectors.element, divmod(fraction.constant % 2**32, 2**16))
    else:
        high, low = None, builder.and_(fraction, mask)
    x_low = builder.and_(x, mask)
    carry = builder.lshr(builder.mul(x_low, low), digit)
    x_high = builder.ashr(x, digit)
    signed = builder.add(builder.mul(x_high, low), carry)
    high = high or builder.lshr(fraction, digit)
    unsigned = builder.add(builder.mul(x_low, high), builder.and_(signed, mask))
    total = builder.add(builder.mul(x_high, high), builder.ashr(signed, digit))
    # Adding 2^15 would take a register.
    halves = builder.lshr(unsigned, vectors.constant(15, 1))
    return builder.add(total, builder.lshr(builder.add(halves, one), one))


def _wide_product(vectors: VectorBuilder, x: ir.Value, y: ir.Value) -> ir.Value:
    return vectors.builder.mul(vectors.convert(x, DType.I64), vectors.convert(y, DType.I64))


def _upper_half(wide: VectorBuilder, x: ir.Value) -> ir.Value:
    return wide.convert(wide.builder.lshr(x, wide.constant(32, width_of(x))), DType.I32)


_FRACTION_EMITTERS: dict[HighMultiply, Callable[[VectorBuilder, ir.Value, ir.Value], ir.Value]] = {
    HighMultiply.NONE: _by_pieces,
    HighMultiply.SEPARATE: _by_halves,
    HighMultiply.WIDENING: _by_widening,
    HighMultiply.ACCUMULATING: _by_widening,
    HighMultiply.EVEN_LANES: _by_even_lanes,
}

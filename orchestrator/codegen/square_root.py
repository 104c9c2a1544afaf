"""The square root, for a CPU that lacks the instruction. LLVM would call the C library's."""

from llvmlite import ir

from orchestrator.codegen.builder import llvm
from orchestrator.codegen.builder.control_flow import ControlFlow
from orchestrator.codegen.builder.llvm import element_type
from orchestrator.dtypes import DType
from orchestrator.ir.math.floats import FORMATS
from orchestrator.target.model import CpuFacts

_COUNT = ir.IntType(32)


def square_root(module: ir.Module, facts: CpuFacts, dtype: DType) -> ir.Function:
    """Rounds as IEEE 754 asks, so its results are those of any CPU's instruction."""
    symbol = f"sqrt.{dtype}"
    if symbol in module.globals:
        return module.globals[symbol]
    number, word = element_type(dtype), element_type(dtype.as_bits)
    function = llvm.new_function(module, symbol, ir.FunctionType(number, [number]), ["optsize"])
    function.linkage = "internal"
    flow = ControlFlow(function, _COUNT, None, facts)
    builder = flow.builder
    fraction_bits, bias = FORMATS[dtype]
    infinity = (2 * bias + 1) << fraction_bits
    nan, minus_zero = infinity | 1 << (fraction_bits - 1), -(1 << (word.width - 1))

    bits = builder.bitcast(function.args[0], word)
    is_special = builder.icmp_unsigned(">=", builder.sub(bits, word(1)), word(infinity - 1))
    with builder.if_then(is_special):
        is_negative = builder.icmp_unsigned(">", bits, word(minus_zero))
        builder.ret(builder.bitcast(builder.select(is_negative, word(nan), bits), number))
    builder.ret(builder.bitcast(_of_positive(flow, bits, dtype), number))
    return function


def _of_positive(flow: ControlFlow, bits: ir.Value, dtype: DType) -> ir.Value:
    builder, number, word = flow.builder, element_type(dtype), bits.type
    fraction_bits, bias = FORMATS[dtype]
    one = 1 << fraction_bits
    # A multiplication normalises a subnormal. Its exponent field is then put back, below zero.
    is_subnormal = builder.icmp_unsigned("<", bits, word(one))
    scaled = builder.fmul(builder.bitcast(bits, number), number(2.0 ** (fraction_bits + 2)))
    normal = builder.sub(builder.bitcast(scaled, word), word((fraction_bits + 2) * one))
    bits = builder.select(is_subnormal, normal, bits)

    twice_exponent = builder.add(builder.ashr(bits, word(fraction_bits)), word(bias))
    significand = builder.or_(builder.and_(bits, word(one - 1)), word(one))
    is_odd = builder.trunc(twice_exponent, ir.IntType(1))
    significand = builder.select(is_odd, builder.shl(significand, word(1)), significand)
    root = _digits(flow, significand, fraction_bits)
    # No root lies halfway between two floats, so one further bit decides the rounding.
    rounded = builder.lshr(builder.add(root, word(1)), word(1))
    exponent = builder.sub(builder.lshr(twice_exponent, word(1)), word(1))
    return builder.add(builder.shl(exponent, word(fraction_bits)), rounded)


def _digits(flow: ControlFlow, significand: ir.Value, fraction_bits: int) -> ir.Value:
    """The root's significand and one more bit, one at a time as in long division."""
    builder, word = flow.builder, significand.type
    carried = [builder.shl(significand, word(1)), word(0), word(2 << fraction_bits)]
    with flow.repeat("digit", fraction_bits + 2, carried):
        rest, root, bit = carried
        trial = builder.add(builder.shl(root, word(1)), bit)
        fits = builder.icmp_unsigned(">=", rest, trial)
        carried[:] = [
            builder.shl(builder.select(fits, builder.sub(rest, trial), rest), word(1)),
            builder.select(fits, builder.or_(root, bit), root),
            builder.lshr(bit, word(1)),
        ]
    return carried[1]

"""The square root of an f64, for a CPU that lacks it. LLVM would call the C library's."""

from llvmlite import ir

from orchestrator.codegen.builder import llvm
from orchestrator.codegen.builder.control_flow import ControlFlow
from orchestrator.dtypes import DType
from orchestrator.ir.math.floats import FORMATS
from orchestrator.target.model import CpuFacts

_SYMBOL = "sqrt.f64"
_DOUBLE, _BITS, _COUNT = ir.DoubleType(), ir.IntType(64), ir.IntType(32)
_FRACTION_BITS, _BIAS = FORMATS[DType.F64]
_ONE = 1 << _FRACTION_BITS
_INFINITY, _NAN, _SIGN = 0x7FF * _ONE, 0xFFF * _ONE // 2, -(1 << 63)


def square_root(module: ir.Module, facts: CpuFacts) -> ir.Function:
    """Rounds as IEEE 754 asks, so its results are those of any CPU's instruction."""
    if _SYMBOL in module.globals:
        return module.globals[_SYMBOL]
    function = llvm.new_function(module, _SYMBOL, ir.FunctionType(_DOUBLE, [_DOUBLE]), ["optsize"])
    function.linkage = "internal"
    flow = ControlFlow(function, _COUNT, None, facts)
    builder = flow.builder
    bits = builder.bitcast(function.args[0], _BITS)
    is_special = builder.icmp_unsigned(">=", builder.sub(bits, _BITS(1)), _BITS(_INFINITY - 1))
    with builder.if_then(is_special):
        is_negative = builder.icmp_unsigned(">", bits, _BITS(_SIGN))
        builder.ret(builder.bitcast(builder.select(is_negative, _BITS(_NAN), bits), _DOUBLE))
    builder.ret(builder.bitcast(_of_positive(flow, bits), _DOUBLE))
    return function


def _of_positive(flow: ControlFlow, bits: ir.Value) -> ir.Value:
    builder = flow.builder
    # A subnormal is scaled by 2**54, which is exact, and its root by 2**-27.
    is_subnormal = builder.icmp_unsigned("<", bits, _BITS(_ONE))
    scaled = builder.fmul(builder.bitcast(bits, _DOUBLE), _DOUBLE(2.0**54))
    normal = builder.sub(builder.bitcast(scaled, _BITS), _BITS(54 * _ONE))
    bits = builder.select(is_subnormal, normal, bits)

    twice_exponent = builder.add(builder.ashr(bits, _BITS(_FRACTION_BITS)), _BITS(_BIAS))
    significand = builder.or_(builder.and_(bits, _BITS(_ONE - 1)), _BITS(_ONE))
    is_odd = builder.trunc(twice_exponent, ir.IntType(1))
    root = _digits(flow, builder.select(is_odd, builder.shl(significand, _BITS(1)), significand))
    # No root lies halfway between two doubles, so one further bit decides the rounding.
    rounded = builder.lshr(builder.add(root, _BITS(1)), _BITS(1))
    exponent = builder.sub(builder.lshr(twice_exponent, _BITS(1)), _BITS(1))
    return builder.add(builder.shl(exponent, _BITS(_FRACTION_BITS)), rounded)


def _digits(flow: ControlFlow, significand: ir.Value) -> ir.Value:
    """The root's first 54 bits, one at a time as in long division."""
    builder = flow.builder
    carried = [builder.shl(significand, _BITS(1)), _BITS(0), _BITS(2 * _ONE)]
    with flow.repeat("digit", _FRACTION_BITS + 2, carried):
        rest, root, bit = carried
        trial = builder.add(builder.shl(root, _BITS(1)), bit)
        fits = builder.icmp_unsigned(">=", rest, trial)
        carried[:] = [
            builder.shl(builder.select(fits, builder.sub(rest, trial), rest), _BITS(1)),
            builder.select(fits, builder.or_(root, bit), root),
            builder.lshr(bit, _BITS(1)),
        ]
    return carried[1]

"""Emits a scalar function for whole vectors of arguments."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from llvmlite import ir

from orchestrator.codegen import fixed_point
from orchestrator.codegen.builder.llvm import element_type
from orchestrator.codegen.builder.vectors import VectorBuilder, vector_of, width_of
from orchestrator.codegen.constants import Constants
from orchestrator.codegen.saturation import saturate
from orchestrator.codegen.square_root import square_root
from orchestrator.dtypes import DType, Kind
from orchestrator.ir.expr import Expr, Opcode, nodes
from orchestrator.ir.scalar_function import ScalarFunction, sources


def evaluate(
    vectors: VectorBuilder, function: ScalarFunction, arguments: Sequence[ir.Value]
) -> ir.Value:
    return next(evaluate_lazily(vectors, function, [arguments], interleaved=1))


def evaluate_each(
    vectors: VectorBuilder,
    function: ScalarFunction,
    argument_lists: Iterable[Sequence[ir.Value]],
    interleaved: int,
) -> list[ir.Value]:
    return list(evaluate_lazily(vectors, function, argument_lists, interleaved))


def evaluate_lazily(
    vectors: VectorBuilder,
    function: ScalarFunction,
    argument_lists: Iterable[Sequence[ir.Value]],
    interleaved: int,
) -> Iterator[ir.Value]:
    """One result for each list of arguments. `interleaved` of them go through the function
    together. The lists are asked for only when their turn comes, so they can be loaded lazily."""
    # The math functions round on purpose, and with fast-math flags LLVM would cancel that out.
    vectors = vectors.without_fast_math()
    pending = iter(argument_lists)
    while group := list(islice(pending, interleaved)):
        yield from _evaluate_interleaved(vectors, function, group)


def _evaluate_interleaved(
    vectors: VectorBuilder, function: ScalarFunction, group: Sequence[Sequence[ir.Value]]
) -> list[ir.Value]:
    constants = Constants(vectors, function)
    computed: list[dict[Expr, ir.Value]] = [{} for _ in group]

    def emit(node: Expr, member: int) -> ir.Value:
        arguments, values = group[member], computed[member]
        for source in sources(node) if node.operands else [node]:
            if source.opcode is Opcode.ARGUMENT:
                values[source] = arguments[int(source.number)]
            elif source.opcode is Opcode.CONSTANT:
                values[source] = constants.get(node, source, width_of(arguments[0]))
        return _value_of(vectors, node, values)

    result = function.inlined
    # Bits that become a float again do so at once. In scalar code they would otherwise wait in an
    # integer register, and those are needed for pointers.
    casts_to_float = {
        node.operands[0]: node
        for node in nodes(result)
        if node.opcode is Opcode.BITCAST and node.dtype.is_float
    }
    for operation in function.operations:
        constants.begin_operation()
        for member, values in enumerate(computed):
            values[operation] = emit(operation, member)
            if operation in casts_to_float:
                cast = casts_to_float[operation]
                values[cast] = _value_of(vectors, cast, values)
    return [
        values[result] if result in values else emit(result, member)
        for member, values in enumerate(computed)
    ]


def _value_of(vectors: VectorBuilder, node: Expr, values: Mapping[Expr, ir.Value]) -> ir.Value:
    """`values` has the node's sources. The comparisons and bitcasts in between are emitted here."""
    if node in values:
        return values[node]
    operands = [_value_of(vectors, each, values) for each in node.operands]
    return _emit(vectors.of_type(node.operands[-1].dtype), node, operands)


def _was_i32(node: Expr) -> bool:
    is_widened = node.opcode is Opcode.CONVERT and node.dtype is DType.I64
    return is_widened and node.operands[0].dtype is DType.I32


def _as_shift(factor: Expr) -> int:
    """The places, or 0. LLVM hoists a large constant, and then misses that it is a power of 2."""
    is_positive = factor.opcode is Opcode.CONSTANT and factor.number > 0
    if factor.dtype is not DType.I32 or not is_positive or int(factor.number).bit_count() > 1:
        return 0
    return int(factor.number).bit_length() - 1


def _emit(vectors: VectorBuilder, node: Expr, operands: list[ir.Value]) -> ir.Value:
    """`vectors` has the operands' type."""
    builder, x = vectors.builder, operands[0]
    match node.opcode:
        case Opcode.ADD:
            return vectors.add(*operands)
        case Opcode.SUBTRACT:
            return builder.fsub(*operands) if vectors.dtype.is_float else builder.sub(*operands)
        case Opcode.MULTIPLY if places := _as_shift(node.operands[1]):
            return builder.shl(x, vectors.constant(places, width_of(x)))
        case Opcode.MULTIPLY if all(map(_was_i32, node.operands)):
            return fixed_point.multiply_widened(vectors, *operands)
        case Opcode.MULTIPLY:
            return vectors.multiply(*operands)
        case Opcode.DIVIDE:
            return builder.fdiv(*operands)
        case Opcode.MULTIPLY_ADD:
            return vectors.multiply_add(*operands)
        case Opcode.NEGATE:
            return builder.fneg(x)
        case Opcode.ABS:
            return vectors.call("fabs", x)
        case Opcode.SQRT if vectors.dtype in vectors.facts.emulated_types:
            root = square_root(builder.module, vectors.facts, vectors.dtype)
            return vectors.map_lanes(lambda lane: builder.call(root, [lane]), x)
        case Opcode.SQRT:
            return vectors.call("sqrt", x)
        case Opcode.LESS:
            return vectors.compare("<", *operands)
        case Opcode.EQUAL:
            return vectors.compare("==", *operands)
        case Opcode.CONVERT:
            return vectors.convert(x, node.dtype)
        case Opcode.IS_NAN:
            return vectors.has_nan(x, x)
        case Opcode.SELECT:
            return builder.select(*operands)
        case Opcode.BITCAST:
            return builder.bitcast(x, vector_of(element_type(node.dtype), width_of(x)))
        case Opcode.SHIFT_LEFT:
            return builder.shl(*operands)
        case Opcode.SHIFT_RIGHT if node.dtype is DType.I32:
            return fixed_point.shift_right(vectors, *operands)
        case Opcode.SHIFT_RIGHT:
            return (builder.ashr if node.dtype.kind is Kind.SIGNED else builder.lshr)(*operands)
        case Opcode.OR:
            return builder.or_(*operands)
        case Opcode.AND:
            return builder.and_(*operands)
        case Opcode.MULTIPLY_FRACTION:
            return fixed_point.multiply_fraction(vectors, *operands)
        case Opcode.HALVING_ADD:
            return fixed_point.halving_add(vectors, *operands)
        case Opcode.SATURATE:
            return saturate(vectors, x, node.dtype)
        case Opcode.NEAREST_INTEGER:
            return fixed_point.nearest_integer(vectors, x)
    raise ValueError(f"{node.opcode} is no operation")

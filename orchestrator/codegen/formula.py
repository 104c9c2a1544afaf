"""Turns a formula into vector code."""

from collections.abc import Sequence

from llvmlite import ir

from orchestrator.codegen.square_root import square_root
from orchestrator.codegen.vectors import Vectors, vector_of, width_of
from orchestrator.kernels.formula import Formula, Primitive, nodes


def evaluate(vectors: Vectors, formula: Formula, arguments: Sequence[ir.Value]) -> ir.Value:
    """No fast-math flag is set: formulas round on purpose, and LLVM would cancel that."""
    vectors, width = vectors.strict(), width_of(arguments[0])
    values: dict[Formula, ir.Value] = {}
    for node in nodes(formula):
        if node.primitive is Primitive.ARGUMENT:
            values[node] = arguments[int(node.number)]
        elif node.primitive is Primitive.CONSTANT:
            values[node] = vectors.constant(node.number, width)
        else:
            values[node] = _emit(vectors, node, [values[each] for each in node.operands])
    return values[formula]


def _emit(vectors: Vectors, node: Formula, operands: list[ir.Value]) -> ir.Value:
    builder, x, is_float = vectors.builder, operands[0], vectors.dtype.is_float
    match node.primitive:
        case Primitive.ADD:
            return vectors.add(*operands)
        case Primitive.SUBTRACT:
            return builder.fsub(*operands)
        case Primitive.MULTIPLY:
            return vectors.multiply(*operands)
        case Primitive.DIVIDE:
            return builder.fdiv(*operands)
        case Primitive.MULTIPLY_ADD:
            return vectors.multiply_add(*operands)
        case Primitive.NEGATE:
            return builder.fneg(x)
        case Primitive.ABS:
            return vectors.call("fabs", x)
        case Primitive.SQRT if vectors.dtype in vectors.facts.emulated_types:
            return vectors.by_lane(square_root(builder.module, vectors.facts), x)
        case Primitive.SQRT:
            return vectors.call("sqrt", x)
        case Primitive.IF_LESS:
            compare = builder.fcmp_ordered if is_float else builder.icmp_signed
            return builder.select(compare("<", *operands[:2]), *operands[2:])
        case Primitive.IF_NAN:
            if not is_float:
                return operands[2]
            return builder.select(builder.fcmp_unordered("uno", x, x), *operands[1:])
        case _:
            return _on_bits(vectors, node, operands)


def _on_bits(vectors: Vectors, node: Formula, operands: list[ir.Value]) -> ir.Value:
    builder, x = vectors.builder, operands[0]
    whole = vector_of(ir.IntType(8 * vectors.dtype.size), width_of(x))
    bits = [builder.bitcast(each, whole) for each in operands]
    if node.primitive is Primitive.OR:
        return builder.bitcast(builder.or_(*bits), x.type)
    shift = builder.shl if node.primitive is Primitive.SHIFT_LEFT else builder.lshr
    return builder.bitcast(shift(bits[0], ir.Constant(whole, int(node.number))), x.type)

"""Turns a formula into vector code."""

from collections.abc import Sequence

from llvmlite import ir

from orchestrator.codegen.vectors import Vectors, vector_of, width_of
from orchestrator.kernels.formula import Formula, Primitive


def evaluate(vectors: Vectors, formula: Formula, arguments: Sequence[ir.Value]) -> ir.Value:
    """No fast-math flag is set: formulas round on purpose, and LLVM would cancel that."""
    vectors, width = vectors.strict(), width_of(arguments[0])
    values: dict[Formula, ir.Value] = {}

    def value_of(node: Formula) -> ir.Value:
        if node.primitive is Primitive.ARGUMENT:
            return arguments[int(node.number)]
        if node.primitive is Primitive.CONSTANT:
            return vectors.constant(node.number, width)
        if node not in values:
            values[node] = _emit(vectors, node, [value_of(each) for each in node.operands])
        return values[node]

    return value_of(formula)


def _emit(vectors: Vectors, node: Formula, operands: list[ir.Value]) -> ir.Value:
    builder, x = vectors.builder, operands[0]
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
        case Primitive.ABS:
            return vectors.call("fabs", x)
        case Primitive.IF_LESS:
            compare = builder.fcmp_ordered if vectors.dtype.is_float else builder.icmp_signed
            return builder.select(compare("<", *operands[:2]), *operands[2:])
        case _:
            whole = vector_of(ir.IntType(8 * vectors.dtype.size), width_of(x))
            places = ir.Constant(whole, int(node.number))
            return builder.bitcast(builder.shl(builder.bitcast(x, whole), places), x.type)

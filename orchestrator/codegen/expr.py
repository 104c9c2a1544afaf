"""Turns a formula into vector code."""

from collections.abc import Iterable, Sequence
from itertools import islice

from llvmlite import ir

from orchestrator.codegen.builder.vectors import Vectors, vector_of, width_of
from orchestrator.codegen.constants import Constants
from orchestrator.codegen.square_root import square_root
from orchestrator.ir.expr import Formula, Primitive, nodes


def evaluate(vectors: Vectors, formula: Formula, arguments: Sequence[ir.Value]) -> ir.Value:
    return evaluate_all(vectors, formula, [arguments], together=1)[0]


def evaluate_all(
    vectors: Vectors, formula: Formula, arguments: Iterable[Sequence[ir.Value]], together: int
) -> list[ir.Value]:
    """One value for each set of arguments. A formula is one long chain, so `together` of them
    take each step side by side.

    No fast-math flag is set: formulas round on purpose, and LLVM would cancel that.
    """
    results, pending = [], iter(arguments)
    while group := list(islice(pending, together)):
        results += _side_by_side(vectors.strict(), formula, group)
    return results


def _side_by_side(
    vectors: Vectors, formula: Formula, group: Sequence[Sequence[ir.Value]]
) -> list[ir.Value]:
    constants, made = Constants(vectors, formula), dict[tuple[Formula, int], ir.Value]()

    def value(node: Formula, member: int, user: Formula) -> ir.Value:
        if node.primitive is Primitive.ARGUMENT:
            return group[member][int(node.number)]
        if node.primitive is Primitive.CONSTANT:
            return constants.get(user, node.number, width_of(group[member][0]))
        return made[node, member]

    members = range(len(group))
    for step in (node for node in nodes(formula) if node.operands):
        constants.next_step()
        for member in members:
            operands = [value(each, member, step) for each in step.operands]
            made[step, member] = _emit(vectors, step, operands)
    return [value(formula, member, formula) for member in members]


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
    if node.primitive is Primitive.AND:
        return builder.bitcast(builder.and_(*bits), x.type)
    shift = builder.shl if node.primitive is Primitive.SHIFT_LEFT else builder.lshr
    return builder.bitcast(shift(bits[0], ir.Constant(whole, int(node.number))), x.type)

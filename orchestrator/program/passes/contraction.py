"""Joins a product of elements and the sum that takes it into one multiply-add."""

from collections.abc import Mapping

from orchestrator.ir.expr import Opcode, multiply_add
from orchestrator.program.passes.rewriting import Lowered, rewrite
from orchestrator.program.primitives import Map, Value, elementwise


def contract(lowered: Lowered) -> Lowered:
    """An epilogue takes in only what follows its product. A scaled input that is added to the
    sum, as a WaveNet's condition is, would otherwise need a call of its own."""

    def join(value: Value, new: Mapping[Value, Value]) -> Value | None:
        if not _is_just(Opcode.ADD, value):
            return None
        for product, other in (value.operands, value.operands[::-1]):
            is_unshared = lowered.users[product] == [value] and product not in lowered.outputs
            if is_unshared and _is_just(Opcode.MULTIPLY, product):
                return elementwise(
                    multiply_add, *(new[each] for each in (*product.operands, other))
                )
        return None

    return rewrite(lowered, join)


def _is_just(opcode: Opcode, value: Value) -> bool:
    """Whether it is this one operation, of two different tensors of floats."""
    if not isinstance(value, Map) or not value.dtype.is_float or value.expr.opcode is not opcode:
        return False
    positions = {each.number for each in value.expr.operands if each.opcode is Opcode.ARGUMENT}
    return len(set(value.operands)) == len(value.operands) == len(positions) == 2

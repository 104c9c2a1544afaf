"""An expression as a value that can be compared, and what it takes to compute it."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from orchestrator.dtypes import DType
from orchestrator.ir.expr import Expr, Opcode, inline, nodes

_PART_OF_THEIR_USER = (Opcode.LESS, Opcode.EQUAL, Opcode.IS_NAN, Opcode.BITCAST)
"""A bitcast is no instruction. A comparison is emitted right before the select that uses it, since
a mask cannot wait in the CPU's flags."""


@dataclass(frozen=True)
class ScalarFunction:
    """The body of a loop nest, or a matmul's epilogue. Two that were written alike are equal."""

    digest: str
    expr: Expr = field(compare=False, repr=False)

    @classmethod
    def of(cls, expr: Expr) -> "ScalarFunction":
        numbers = {node: number for number, node in enumerate(nodes(expr))}
        lines = []
        for node in numbers:
            operands = [numbers[each] for each in node.operands]
            number = float(node.number) if node.dtype.is_float else int(node.number)
            lines.append(f"{node.opcode} {node.dtype} {node.name} {number} {operands}")
        return cls(hashlib.sha256("\n".join(lines).encode()).hexdigest(), expr)

    @cached_property
    def inlined(self) -> Expr:
        return inline(self.expr)

    @cached_property
    def operations(self) -> list[Expr]:
        """The nodes of `inlined` that take a step of their own, in the order of emission."""
        return [node for node in nodes(self.inlined) if _is_operation(node)]

    @cached_property
    def float_types(self) -> set[DType]:
        return {node.dtype for node in nodes(self.inlined) if node.dtype.is_float}

    @cached_property
    def most_live_values(self) -> int:
        """The registers that it needs at once, without those for constants."""
        values = [
            node
            for node in nodes(self.inlined)
            if node.opcode is Opcode.ARGUMENT or _is_operation(node)
        ]
        last_user = {source: node for node in values for source in sources(node)}
        live = {node for node in values if node.opcode is Opcode.ARGUMENT}
        most = len(live)
        for node in values:
            live = {each for each in live if last_user.get(each) is not node} | {node}
            most = max(most, len(live))
        return most


def sources(operation: Expr) -> Iterator[Expr]:
    """The arguments, constants and other operations that it reads."""
    for operand in operation.operands:
        if operand.opcode in _PART_OF_THEIR_USER:
            yield from sources(operand)
        else:
            yield operand


def _is_operation(node: Expr) -> bool:
    return bool(node.operands) and node.opcode not in _PART_OF_THEIR_USER

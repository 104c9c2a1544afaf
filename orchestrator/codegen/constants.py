"""The numbers in a formula.

LLVM moves every literal out of its loop, and spills those for which it then has no register. So a
formula with many loads each from a table where it is used, through a pointer that LLVM cannot see
through.
"""

import hashlib

import numpy as np
from llvmlite import ir

from orchestrator.codegen.builder import llvm
from orchestrator.codegen.builder.vectors import Vectors, vector_of
from orchestrator.ir.expr import Formula, Primitive, nodes

_MOST_LITERALS = 4


class Constants:
    """For one stretch of straight-line code."""

    def __init__(self, vectors: Vectors, formula: Formula) -> None:
        facts, dtype = vectors.facts, vectors.dtype
        self._vectors = vectors
        # NEON's broadcast load takes no offset, so there an entry is a whole vector too.
        broadcasts = facts.has_broadcast_load and not facts.multiplies_by_lane
        self._lanes = 1 if broadcasts else facts.lanes(dtype)
        # In the order of use and with repeats, since ARMv7 would keep every address that recurs.
        uses = ((step, each) for step in nodes(formula) for each in step.operands)
        numbers = ((s, each.number) for s, each in uses if each.primitive is Primitive.CONSTANT)
        self._entries = list(dict.fromkeys(entry for entry in numbers if entry[1]))
        has_registers = facts.names_registers and dtype not in facts.emulated_types
        if has_registers and len(self._entries) > _MOST_LITERALS:
            self._table = vectors.flow.opaque(self._define_table())
        else:
            self._entries = []

    def get(self, step: Formula, number: float, width: int) -> ir.Value:
        if (step, number) in self._entries:
            return self._load(self._entries.index((step, number)), width)
        return self._vectors.constant(number, width)

    def next_step(self) -> None:
        """LLVM merges the loads of one number within a step, and no further."""
        if self._entries:
            self._vectors.flow.barrier()

    def _load(self, entry: int, width: int) -> ir.Value:
        vectors, lanes = self._vectors, min(width, self._lanes)
        address = vectors.address(self._table, entry * self._lanes)
        kind, size = vector_of(vectors.element, lanes), lanes * vectors.dtype.size
        loaded = vectors.builder.load(address, align=size, typ=kind)
        return vectors.shuffle(loaded, None, [lane % lanes for lane in range(width)])

    def _define_table(self) -> ir.Value:
        dtype, module = self._vectors.dtype, self._vectors.builder.module
        with np.errstate(over="ignore"):
            numbers = np.array([number for _, number in self._entries]).astype(f"<f{dtype.size}")
        content = numbers.repeat(self._lanes).tobytes()
        symbol = f"orch.numbers{hashlib.sha256(content).hexdigest()[:16]}"
        alignment = self._lanes * dtype.size
        return module.globals.get(symbol) or llvm.Bytes(module, symbol, content, alignment)

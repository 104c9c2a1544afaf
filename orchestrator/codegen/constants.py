"""The constants of a scalar function.

LLVM hoists every literal out of its loop, and spills those for which it then has no register. So a
function with many constants loads each from a table right where it is used, through a pointer that
LLVM cannot see through.
"""

import hashlib

import numpy as np
from llvmlite import ir

from orchestrator.codegen.builder import llvm
from orchestrator.codegen.builder.vectors import VectorBuilder, vector_of
from orchestrator.ir.expr import Expr, Opcode
from orchestrator.ir.scalar_function import ScalarFunction, sources

_MOST_LITERALS = 4


class Constants:
    """For one stretch of straight-line code. The table holds those of the builder's own type."""

    def __init__(self, vectors: VectorBuilder, function: ScalarFunction) -> None:
        facts, dtype = vectors.facts, vectors.dtype
        self._vectors = vectors
        # NEON's broadcast load takes no offset, so there an entry is a whole vector too.
        broadcasts = facts.has_broadcast_load and not facts.multiplies_by_lane
        broadcasts |= facts.multiplies_by_scalar
        self._lanes = 1 if broadcasts else facts.lanes(dtype)
        # Each operation has entries of its own, since on ARMv7 LLVM would keep an address that
        # comes up twice in a register. Zero needs no load.
        uses = (
            (operation, source.number)
            for operation in function.operations
            for source in sources(operation)
            if source.opcode is Opcode.CONSTANT and source.dtype is dtype and source.number != 0
        )
        self._entries = list(dict.fromkeys(uses))
        has_registers = facts.names_registers and dtype not in facts.emulated_types
        # Most integers fit into the instruction that uses them.
        if dtype.is_float and has_registers and len(self._entries) > _MOST_LITERALS:
            self._table = vectors.flow.opaque(self._define_table())
        else:
            self._entries = []

    def get(self, operation: Expr, constant: Expr, width: int) -> ir.Value:
        entry = (operation, constant.number)
        if constant.dtype is self._vectors.dtype and entry in self._entries:
            return self._load(self._entries.index(entry), width)
        return self._vectors.of_type(constant.dtype).constant(constant.number, width)

    def begin_operation(self) -> None:
        """Interleaved vectors share an operation's loads, which must not move up any further."""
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
        little_endian = np.dtype(dtype.numpy_name).newbyteorder("<")
        with np.errstate(over="ignore"):
            numbers = np.array([number for _, number in self._entries]).astype(little_endian)
        content = numbers.repeat(self._lanes).tobytes()
        symbol = f"orch.numbers{hashlib.sha256(content).hexdigest()[:16]}"
        alignment = self._lanes * dtype.size
        return module.globals.get(symbol) or llvm.Bytes(module, symbol, content, alignment)

"""One decoder for each instruction set. Each describes instructions in the terms of `model`."""

from dataclasses import replace
from functools import cache

from orchestrator.binary.isa.aarch64 import AARCH64
from orchestrator.binary.isa.arm import ARM
from orchestrator.binary.isa.cortex_m import CORTEX_M, HELIUM
from orchestrator.binary.isa.model import IsaModel
from orchestrator.binary.isa.riscv import riscv
from orchestrator.binary.isa.wasm import WASM32
from orchestrator.binary.isa.x86_64 import X86_64, X86_64_WINDOWS
from orchestrator.target.model import Architecture, ObjectFormat
from orchestrator.target.triple import parse_triple

_NEON_BYTES = 16


@cache
def instruction_set(triple: str, vector_bytes: int = 0) -> IsaModel:
    """The model of the triple's instruction set, with its platform's calling convention.
    `vector_bytes` is the size of the target's vector registers, which a triple leaves open."""
    match architecture := parse_triple(triple)[0].architecture:
        case Architecture.X86_64:
            return X86_64_WINDOWS if ObjectFormat.of(triple) is ObjectFormat.COFF else X86_64
        case Architecture.AARCH64 if vector_bytes > _NEON_BYTES:
            return replace(AARCH64, scalable_vector_bytes=vector_bytes)
        case Architecture.AARCH64:
            return AARCH64
        case Architecture.ARM if triple.startswith("thumb"):
            return HELIUM if vector_bytes else CORTEX_M
        case Architecture.ARM:
            return ARM
        case Architecture.RISCV64 | Architecture.RISCV32:
            return riscv(architecture.pointer_bytes, has_vectors=vector_bytes > 0)
        case Architecture.WASM32:
            return WASM32

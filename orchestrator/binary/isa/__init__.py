"""One decoder for each instruction set. Each describes instructions in the terms of `model`."""

from orchestrator.binary.isa.aarch64 import AARCH64
from orchestrator.binary.isa.arm import ARM, CORTEX_M
from orchestrator.binary.isa.model import IsaModel
from orchestrator.binary.isa.wasm import WASM32
from orchestrator.binary.isa.x86_64 import X86_64, X86_64_WINDOWS
from orchestrator.target.model import Architecture, ObjectFormat
from orchestrator.target.triple import parse_triple


def instruction_set(triple: str) -> IsaModel:
    """The model of the triple's instruction set, with its platform's calling convention."""
    match parse_triple(triple)[0].architecture:
        case Architecture.X86_64:
            return X86_64_WINDOWS if ObjectFormat.of(triple) is ObjectFormat.COFF else X86_64
        case Architecture.AARCH64:
            return AARCH64
        case Architecture.ARM:
            return CORTEX_M if triple.startswith("thumb") else ARM
        case Architecture.WASM32:
            return WASM32

"""The instruction sets, each of which says what its instructions do in the terms of `model`."""

from orchestrator.binary.isa.aarch64 import AARCH64
from orchestrator.binary.isa.arm import ARM
from orchestrator.binary.isa.x86_64 import X86_64
from orchestrator.target.model import Architecture

INSTRUCTION_SETS = {
    Architecture.X86_64: X86_64,
    Architecture.AARCH64: AARCH64,
    Architecture.ARM: ARM,
}

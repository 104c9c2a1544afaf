"""WebAssembly with 32-bit memory, and perhaps simd128."""

from orchestrator.target import dot_products
from orchestrator.target.instruction_set import InstructionSet
from orchestrator.target.model import Architecture, CpuFacts

_ENGINE_REGISTERS = 14
"""The engine maps locals to registers. On x86-64 it has 16, and keeps one or two for itself."""


def _facts(features: frozenset[str]) -> CpuFacts:
    has_simd = "simd128" in features
    return CpuFacts(
        register_bytes=16 if has_simd else 0,
        register_count=_ENGINE_REGISTERS,
        has_broadcast_load=has_simd,
        names_registers=False,
        shifts_each_lane=False,
        rounds_to_even=True,
        has_prefetch=False,
        # Emscripten and wasm-ld give a whole program 64 KiB unless they are told otherwise.
        default_stack_bytes=16384,
    )


WASM32 = InstructionSet(
    Architecture.WASM32,
    triple_prefix="wasm32",
    spellings=r"wasm32",
    default_cpu="mvp",
    cpu_flag="-mcpu",
    abis=(),
    facts=_facts,
    dot_products=dot_products.WASM,
    implies=(("relaxed-simd", "simd128"),),
)

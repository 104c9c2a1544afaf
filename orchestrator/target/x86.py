"""x86-64, from SSE2 to AVX-512."""

from orchestrator.dtypes import DType
from orchestrator.fields import Mistake
from orchestrator.target import dot_products
from orchestrator.target.instruction_set import InstructionSet
from orchestrator.target.model import Architecture, CpuFacts, HighMultiply, MultiplyAdd


def _facts(features: frozenset[str]) -> CpuFacts:
    if "sse2" not in features or "soft-float" in features:
        raise Mistake("expected SSE2, which x86-64's ABI needs", "leave it on", "features")
    has_avx = "avx" in features
    # Without VL, masks and the upper 16 registers serve 64-byte vectors only.
    has_vl = "avx512vl" in features
    return CpuFacts(
        register_bytes=64 if "avx512f" in features else 32 if has_avx else 16,
        register_count=32 if has_vl else 16,
        widest_bytes=((DType.I32, 16),) if has_avx and "avx2" not in features else (),
        narrowest_vector_bytes=16,
        has_masks=has_vl,
        has_broadcast_load=has_avx,
        has_memory_operands=True,
        # Intel has two ports for 64-byte vectors, and AMD four. Only AMD has SSE4a.
        shuffles_displace_arithmetic="avx512f" in features and "sse4a" not in features,
        # AMD's cores with 32-byte vectors take two cycles for one, and half a cycle for the others.
        crossing_shuffle_cost=2 if has_avx and "avx512f" not in features else 1,
        has_duplicating_loads=has_avx,
        has_horizontal_add="sse3" in features,
        gains_from_peeling=True,
        has_integer_multiply="sse4.1" in features,
        vector_high_multiply=HighMultiply.EVEN_LANES,
        rounds_to_even="sse4.1" in features,
    )


X86_64 = InstructionSet(
    Architecture.X86_64,
    triple_prefix="x86_64",
    spellings=r"x86_64|amd64",
    default_cpu="x86-64",
    cpu_flag="-march",
    abis=(),
    facts=_facts,
    dot_products=dot_products.X86,
    multiply_adds=(
        MultiplyAdd(DType.F32, DType.F32, intrinsic="fma", feature="fma"),
        MultiplyAdd(DType.F64, DType.F64, intrinsic="fma", feature="fma"),
        MultiplyAdd(DType.F32, DType.F32, intrinsic="fma", feature="fma4"),
        MultiplyAdd(DType.F64, DType.F64, intrinsic="fma", feature="fma4"),
    ),
)

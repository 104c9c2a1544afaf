"""64-bit ARM."""

from orchestrator.dtypes import DType
from orchestrator.fields import Mistake
from orchestrator.target import dot_products
from orchestrator.target.instruction_set import InstructionSet
from orchestrator.target.model import Architecture, CpuFacts, HighMultiply, MultiplyAdd, Narrowing
from orchestrator.target.sve import withheld

_SVE2_PARTS = ("aes", "bitperm", "sha3", "sm4")


def _facts(features: frozenset[str]) -> CpuFacts:
    if "fp-armv8" not in features:
        raise Mistake("expected a floating-point unit", "leave fp-armv8 on", "features")
    has_neon = "neon" in features
    return CpuFacts(
        register_bytes=16 if has_neon else 0,
        register_count=32,
        has_broadcast_load=has_neon,
        by_lane_bytes=16 if has_neon else 0,
        vector_high_multiply=HighMultiply.SEPARATE,  # In SVE's vectors.
        doubling_multiply="aarch64.neon.sqrdmulh" if has_neon else None,
        saturating_narrow=Narrowing.SQXTN,
        rounds_to_even=True,
        unscheduled_features=("-use-postra-scheduler", "+disable-ldp"),
    )


AARCH64 = InstructionSet(
    Architecture.AARCH64,
    triple_prefix="aarch64",
    spellings=r"aarch64|arm64",
    default_cpu="generic",
    cpu_flag="-mcpu",
    abis=("aapcs",),
    facts=_facts,
    dot_products=dot_products.AARCH64,
    withheld=withheld,
    multiply_adds=(
        MultiplyAdd(DType.F32, DType.F32, intrinsic="fma", feature="fp-armv8"),
        MultiplyAdd(DType.F64, DType.F64, intrinsic="fma", feature="fp-armv8"),
    ),
    implies=(
        *(("neon", "fp-armv8"), ("dotprod", "neon")),
        *(("sve", "neon"), ("sve2", "sve"), ("sve2p1", "sve2"), ("sve-bitperm", "sve2")),
        *(("sve", "fullfp16"), *((f"sve2-{name}", "sve2") for name in _SVE2_PARTS)),
    ),
)

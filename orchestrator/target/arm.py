"""32-bit ARM: Cortex-A and R, perhaps with NEON, and Cortex-M, perhaps with Helium."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from orchestrator.dtypes import DType
from orchestrator.fields import Mistake
from orchestrator.target import dot_products
from orchestrator.target.core import IN_ORDER, Caches
from orchestrator.target.instruction_set import InstructionSet
from orchestrator.target.model import Architecture, CpuFacts, HighMultiply, MultiplyAdd, Narrowing

_CHAINS = (
    ("neon", "vfp3", "vfp3d16", "vfp2", "vfp2sp", "fpregs"),
    ("fp-armv8", "vfp4", "vfp4d16", "vfp4d16sp", "vfp3d16sp", "vfp2sp"),
    ("vfp4", "vfp3", "vfp3sp", "d32"),
    ("vfp4", "vfp4sp", "vfp4d16sp", "fp16"),
    ("vfp4d16", "vfp3d16", "vfp3d16sp"),
    ("vfp2", "fp64", "fpregs64", "fpregs"),
    ("mve.fp", "mve", "fpregs64"),
    ("mve.fp", "fullfp16", "fp-armv8d16sp", "vfp4d16sp"),
)
"""In each chain, a feature implies the next."""
_CORE_REGISTERS = 8
"""Those that every Thumb instruction can name. Without a floating-point unit they hold floats."""


def _facts(features: frozenset[str]) -> CpuFacts:
    if "thumb-mode" in features:
        return _cortex_m_facts(features)
    if "vfp2" not in features or "soft-float" in features:
        raise Mistake(
            "expected a double-precision floating-point unit",
            "choose a CPU that has one, or add +neon or +vfp3d16 to features",
            "features",
        )
    double_registers = 32 if "d32" in features else 16
    if "neon" not in features:
        return CpuFacts(register_bytes=0, register_count=double_registers)
    return CpuFacts(
        register_bytes=16,
        register_count=16,
        widest_bytes=((DType.F64, 8),),
        scalar_register_count=double_registers,
        has_broadcast_load=True,
        by_lane_bytes=16,
        doubling_multiply="arm.neon.vqrdmulh",
        saturating_narrow=Narrowing.VQMOVN,
        flushes_subnormals=True,
    )


def is_thumb_1(features: frozenset[str]) -> bool:
    """Whether it lacks most 32-bit instructions, as the Cortex-M0+ and M23 do."""
    return bool(features & {"armv6-m", "armv6s-m", "armv8-m.base"})


def _high_multiply(features: frozenset[str]) -> HighMultiply:
    if is_thumb_1(features):
        return HighMultiply.NONE
    return HighMultiply.ACCUMULATING if "dsp" in features else HighMultiply.WIDENING


def _cortex_m_facts(features: frozenset[str]) -> CpuFacts:
    if not any(re.fullmatch(r"armv[\d.e]+s?-m.*", feature) for feature in features):
        raise Mistake("expected Thumb code on Cortex-M only", "leave thumb-mode out", "features")
    if "vfp2sp" not in features:
        emulated: tuple[DType, ...] = (DType.F32, DType.F64)
    else:
        emulated = () if "fp64" in features else (DType.F64,)
    scalar = CpuFacts(
        register_bytes=0,
        register_count=_CORE_REGISTERS if DType.F32 in emulated else 32,
        inner_loop_registers=6 if is_thumb_1(features) else 11,
        spills_outer_pointers=True,
        scalar_register_bytes=4,
        byte_reach=32 if is_thumb_1(features) else None,
        has_integer_multiply_add=not is_thumb_1(features),
        emulated_types=emulated,
        high_multiply=_high_multiply(features),
        has_conditional_moves=not is_thumb_1(features),
        rounds_to_even="fp-armv8d16sp" in features and DType.F32 not in emulated,
        needs_aligned_access="strict-align" in features,
        unscheduled_features=("+disable-postra-scheduler",),
        core=IN_ORDER,
        caches=Caches(l1_bytes=0, l2_bytes=0),
    )
    # Without a floating-point unit, LLVM aborts on a vector of floats.
    if "mve" not in features or DType.F32 in emulated:
        return scalar
    integers_only = () if "mve.fp" in features else ((DType.F32, 4),)
    # Helium's eight vectors are the 32 scalar registers, four at a time.
    return replace(
        scalar,
        register_bytes=16,
        register_count=8,
        scalar_register_count=scalar.register_count,
        widest_bytes=((DType.F64, 8), (DType.I64, 8), *integers_only),
        narrowest_vector_bytes=16,
        has_masks=True,
        byte_vector_reach=127,
        multiplies_by_scalar=True,
        doubling_multiply="arm.mve.vqrdmulh",
        saturating_narrow=Narrowing.VQMOVNB,
        scales_in_conversions=True,
        has_quiet_comparisons=False,
        compares_with_broadcasts=False,
        flushes_subnormals=True,
    )


def _flags(triple: str, *_: object) -> tuple[str, ...]:
    """Without `hf`, clang might take the triple to mean that there is no floating-point unit."""
    return ("-mfloat-abi=hard" if triple.endswith("hf") else "-mfloat-abi=softfp",)


def _choose_abi(abi: str | None, triple: str, features: frozenset[str]) -> str | None:
    if triple.endswith("hf") and "fpregs" not in features:
        what = "a floating-point unit, since the triple asks for hard float"
        raise Mistake(f"expected {what}", "for soft float, end the triple in eabi", "triple")
    return abi


def _withheld(triple: str, asked: Sequence[str], enabled: frozenset[str]) -> list[str]:
    is_soft = {"soft-float", "thumb-mode", "fpregs"} <= enabled
    return ["fpregs"] if is_soft else []


ARM = InstructionSet(
    Architecture.ARM,
    triple_prefix="armv7",
    spellings=r"arm|armhf|armv7(l|hl)",
    versions=r"armv[6-9](\.\d)?(a|r|l|k|kz|s|t2|ve)?|(arm|thumb)v(6m|7e?m|8(\.1)?m\.(main|base))",
    profiles=(
        "thumbv6m (Cortex-M0+)",
        "thumbv7em (Cortex-M4, M7)",
        "thumbv8m.main (Cortex-M33)",
        "thumbv8.1m.main (Cortex-M55)",
    ),
    default_cpu="generic",
    default_cpus=(
        (r"\w+v6m-", "cortex-m0plus"),
        (r"\w+v7m-", "cortex-m3"),
        (r"\w+v7em-", "cortex-m4"),
        (r"\w+v8m\.base-", "cortex-m23"),
        (r"\w+v8m\.main-", "cortex-m33"),
        (r"\w+v8\.1m\.main-", "cortex-m55"),
    ),
    cpu_flag="-mcpu",
    abis=("aapcs", "aapcs-linux"),
    facts=_facts,
    dot_products=dot_products.ARM,
    multiply_adds=(
        MultiplyAdd(DType.F32, DType.F32, intrinsic="fma", feature="vfp4d16sp"),
        MultiplyAdd(DType.F64, DType.F64, intrinsic="fma", feature="vfp4d16"),
    ),
    implies=tuple(pair for chain in _CHAINS for pair in pairwise(chain)),
    flags=_flags,
    withheld=_withheld,
    choose_abi=_choose_abi,
)

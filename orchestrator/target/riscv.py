"""RISC-V, from RV32I in soft float to RV64 with the vector extension, RVV 1.0."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from orchestrator.dtypes import DType
from orchestrator.fields import Mistake
from orchestrator.target.core import IN_ORDER, Caches
from orchestrator.target.instruction_set import InstructionSet
from orchestrator.target.model import Architecture, CpuFacts, HighMultiply, MultiplyAdd

_BASELINES = {"generic-rv64": "mafdc", "generic-rv32": "mc"}
"""Their extensions. To clang these CPUs have none at all, not even multiplication."""
_EXTENSION = re.compile(r"[mafdcbv]|[zx]\w+")
_ALWAYS_KEPT = re.compile(r"[mafdcv]|zc[adf]|zmmul|zaamo|zalrsc|zicsr|zifencei|zicbop")
_BIT_MANIPULATION = ("zba", "zbb", "zbs", "zbkb")
USED_EXTENSIONS = ("m", "c", "f", "d", "v", *_BIT_MANIPULATION)
"""Those that code may need."""
LONGEST_VECTOR_BITS = 1024
"""VLEN may be up to 65,536 bits, but frames are measured and code is verified up to this."""
_WIDEST_VECTOR_BYTES = 64
_ABIS_32, _ABIS_64 = ("ilp32", "ilp32f", "ilp32d"), ("lp64", "lp64d")


def vector_length(features: frozenset[str]) -> int:
    """The least VLEN, in bits, that the features promise."""
    return max((1 << n for n in range(5, 17) if f"zvl{1 << n}b" in features), default=0)


def _withheld(triple: str, asked: Sequence[str], enabled: frozenset[str]) -> Iterator[str]:
    """All extensions that orch could not decode or emulate. None of them speeds a product up."""
    for name in filter(_EXTENSION.fullmatch, enabled):
        is_for_vectors = name.startswith(("zve", "zvl")) and "v" in enabled
        # Only unicorn faults on unaligned accesses as a microcontroller does, and it lacks these.
        is_emulated = name in _BIT_MANIPULATION and "64bit" in enabled
        if not (_ALWAYS_KEPT.fullmatch(name) or is_for_vectors or is_emulated):
            yield name


def _facts(features: frozenset[str]) -> CpuFacts:
    if "e" in features:
        raise Mistake("expected 32 integer registers", "choose a CPU that is not RV32E", "cpu")
    if profile := next((name for name in features if re.fullmatch(r"rv[abi]\d.*", name)), None):
        mend = "list those that matter, such as [+v, +zba, +zbb, +zbs] for RVA23"
        raise Mistake(f"expected extensions, got the profile {profile}", mend, "features")
    if vector_length(features) > LONGEST_VECTOR_BITS:
        mend = f"write +zvl{LONGEST_VECTOR_BITS}b, whose code is right at greater lengths too"
        raise Mistake(f"expected vectors of at most {LONGEST_VECTOR_BITS} bits", mend, "features")
    emulated = {DType.F32: "f", DType.F64: "d"}
    scalar = CpuFacts(
        register_bytes=0,
        register_count=32,
        integer_register_count=16,
        inner_loop_registers=22,
        emulated_types=tuple(dtype for dtype, name in emulated.items() if name not in features),
        needs_aligned_access="unaligned-scalar-mem" not in features,
        high_multiply=HighMultiply.WIDENING if "64bit" in features else HighMultiply.SEPARATE,
        vector_high_multiply=HighMultiply.SEPARATE,
        has_conditional_moves="zbb" in features,
        rounds_to_even="f" in features and "v" not in features,
        has_prefetch="zicbop" in features,
        core=IN_ORDER,
        caches=Caches() if "64bit" in features else Caches(l1_bytes=0, l2_bytes=0),
    )
    if "v" not in features:
        return scalar
    # Each instruction is told how many lanes to work on, so longer registers change nothing.
    # A load has no offset and needs an addition of its own, which a pair of registers shares.
    register_bytes = min(vector_length(features) // 8, _WIDEST_VECTOR_BYTES)
    group = 2 if register_bytes < _WIDEST_VECTOR_BYTES else 1
    return replace(
        scalar,
        register_bytes=register_bytes * group,
        register_count=32 // group,
        register_group=group,
        scalar_register_count=32,
        has_masks=True,
        vector_loads_have_offsets=False,
        multiplies_by_scalar=True,
        shuffle_cost=3,
        # QEMU 7.2 aborts on vfcvt.rtz, so code with it could not be verified.
        converts_vectors_to_integers=False,
    )


def _flags(triple: str, cpu: str, written: Sequence[str]) -> tuple[str, ...]:
    # With relaxation, the user's linker would rewrite the code that was measured and verified.
    if cpu not in _BASELINES:
        return ("-mno-relax",)
    # The assembler sees no features but those of -march, and marks each object with their ABI.
    signs = dict.fromkeys(_BASELINES[cpu], "+") | {each[1:]: each[0] for each in written}
    names = [name for name, sign in signs.items() if sign == "+" and _EXTENSION.fullmatch(name)]
    return ("-mno-relax", f"-march={'_'.join([cpu.removeprefix('generic-') + 'i', *names])}")


def _choose_abi(abi: str | None, triple: str, features: frozenset[str]) -> str:
    """By default, as in GCC, the widest floats that the CPU has are passed in its registers. clang
    would not see the features that a target adds."""
    names = _ABIS_64 if "64bit" in features else _ABIS_32
    possible = [name for name in names if name[-1].isdigit() or name[-1] in features]
    if abi and abi not in possible:
        mend = f"add +{abi[-1]} to features, or make it {possible[-1]}"
        raise Mistake(f"expected an ABI whose registers the CPU has, got {abi!r}", mend, "abi")
    return abi or possible[-1]


RISCV64 = InstructionSet(
    Architecture.RISCV64,
    triple_prefix="riscv64",
    spellings=r"riscv64(gc)?",
    default_cpu="generic-rv64",
    cpu_flag="-mcpu",
    abis=_ABIS_64,
    facts=_facts,
    multiply_adds=(
        MultiplyAdd(DType.F32, DType.F32, intrinsic="fma", feature="f"),
        MultiplyAdd(DType.F64, DType.F64, intrinsic="fma", feature="d"),
    ),
    flags=_flags,
    restores_implied=True,
    withheld=_withheld,
    choose_abi=_choose_abi,
)
RISCV32 = replace(
    RISCV64,
    architecture=Architecture.RISCV32,
    triple_prefix="riscv32",
    spellings=r"riscv32(ima?c)?",
    default_cpu="generic-rv32",
    abis=_ABIS_32,
)

"""A resolved target, and the facts about it that the planner may read."""

from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from math import ceil
from typing import NamedTuple

from orchestrator.dtypes import DType
from orchestrator.target.core import OUT_OF_ORDER, Caches, Core
from orchestrator.target.dot_products import DotProduct


class Architecture(StrEnum):
    """The values are QEMU's names for them, where it has one."""

    X86_64 = "x86_64"
    AARCH64 = "aarch64"
    ARM = "arm"
    RISCV64 = "riscv64"
    RISCV32 = "riscv32"
    WASM32 = "wasm32"

    @property
    def pointer_bytes(self) -> int:
        return 4 if self in (Architecture.ARM, Architecture.RISCV32, Architecture.WASM32) else 8

    @property
    def is_riscv(self) -> bool:
        return self in (Architecture.RISCV64, Architecture.RISCV32)


class ObjectFormat(StrEnum):
    ELF = "ELF"
    MACHO = "Mach-O"
    COFF = "COFF"
    WASM = "wasm"

    @staticmethod
    def of(triple: str) -> "ObjectFormat":
        """The triple must be in LLVM's normal form."""
        if triple.startswith("wasm"):
            return ObjectFormat.WASM
        if "-apple-" in triple:
            return ObjectFormat.MACHO
        return ObjectFormat.COFF if "-windows" in triple else ObjectFormat.ELF


class MultiplyAdd(NamedTuple):
    """An instruction that adds a product to an accumulator, in each lane of a vector."""

    factors: DType
    accumulator: DType
    intrinsic: str
    """LLVM's name, without `llvm.` and the type."""
    feature: str
    """What a CPU needs for it, by LLVM's name."""


class HighMultiply(Enum):
    """How a CPU gets at the upper half of a product of two i32."""

    NONE = auto()
    """It has only the lower half."""
    SEPARATE = auto()
    """Each half has an instruction of its own."""
    WIDENING = auto()
    """One instruction gives both."""
    ACCUMULATING = auto()
    """One rounds the product to its upper half, and adds that to a third number."""
    EVEN_LANES = auto()
    """One gives both halves, for every other lane."""


class Narrowing(StrEnum):
    """An instruction that saturates signed elements to half their size, by LLVM's name."""

    SQXTN = "aarch64.neon.sqxtn"
    VQMOVN = "arm.neon.vqmovns"
    VQMOVNB = "arm.mve.vqmovn"
    """It leaves each in the lower half of its old lane, where the others pack them."""


@dataclass(frozen=True)
class CpuFacts:
    """All that the planner and the emitters know of a CPU."""

    register_bytes: int
    """0 where there is no vector unit."""
    register_count: int
    register_group: int = 1
    """So many of the hardware's registers are used as one. The figures here are for such groups."""
    widest_bytes: tuple[tuple[DType, int], ...] = ()
    """The types whose arithmetic does not fill a register, and how much of it they do fill."""
    narrowest_vector_bytes: int = 8
    """Arithmetic on a narrower vector computes this many bytes all the same."""
    scalar_register_count: int = 0
    """Floating-point registers for scalar code, where that differs from `register_count`."""
    integer_register_count: int = 6
    """What the pointers and counters leave for scalar integer arithmetic."""
    inner_loop_registers: int = 10
    """The same if only the innermost loop keeps its two pointers in registers."""
    spills_outer_pointers: bool = False
    """Whether a product of int8 needs those registers for its sums, as on a Cortex-M."""
    scalar_register_bytes: int = 8
    """Where it is 4, an f64 takes two registers."""
    emulated_types: tuple[DType, ...] = ()
    """Soft-float types: each operation on them is a call into the compiler's library."""
    names_registers: bool = True
    """False for a virtual machine, where `register_count` is a guess at the CPU beneath it."""
    multiply_adds: tuple[MultiplyAdd, ...] = ()
    """A type that has none is multiplied and added by two instructions."""
    dot_products: tuple[DotProduct, ...] = ()
    """Of two with the same name and terms, the first is the better."""
    has_masks: bool = False
    """Loading or storing some lanes only costs no more than loading or storing all."""
    has_scalable_masks: bool = False
    """Its masks are SVE's, which LLVM handles well only in scalable vectors."""
    has_broadcast_load: bool = False
    """One instruction loads an element into every lane."""
    broadcast_reach: int | None = None
    """Such a load has an offset of fewer than so many elements. None if that is no concern."""
    vector_loads_have_offsets: bool = True
    """False where the address of each takes an instruction of its own."""
    byte_vector_reach: int | None = None
    """A load of a vector of bytes has an offset of at most so many, in either direction."""
    byte_reach: int | None = None
    """If set, only an unsigned byte below this offset loads in one instruction, as on Thumb-1."""
    has_integer_multiply_add: bool = True
    """False on Thumb-1, whose multiplication also overwrites a factor."""
    multiplies_by_scalar: bool = False
    """A multiply-add can take one factor from a scalar register, so it needs no broadcast."""
    by_lane_bytes: int = 0
    """In vectors up to this size, a multiply-add can take one factor from any lane of any
    register."""
    has_memory_operands: bool = False
    """Arithmetic can read a vector from memory without a register for it."""
    shuffles_displace_arithmetic: bool = False
    """A shuffle of a whole register takes the place of a multiply-add."""
    shuffle_cost: float = 1
    """The instructions that a shuffle takes, with those that set up its pattern."""
    crossing_shuffle_cost: float = 1
    """Of a shuffle that moves lanes between a register's 16-byte parts, in ordinary shuffles."""
    has_duplicating_loads: bool = False
    """One instruction loads every other element into two lanes, and needs no shuffle unit."""
    has_horizontal_add: bool = False
    has_prefetch: bool = True
    gains_from_peeling: bool = False
    """Whether a short loop along K is known to be faster as `Tile.is_peeled` describes."""
    has_integer_multiply: bool = True
    """False where a 32-bit vector multiply is a sequence of instructions."""
    high_multiply: HighMultiply = HighMultiply.WIDENING
    vector_high_multiply: HighMultiply = HighMultiply.WIDENING
    doubling_multiply: str | None = None
    """LLVM's name for a rounded x * y / 2^31 in four lanes, without `llvm.` and the type."""
    saturating_narrow: Narrowing | None = None
    """None also where LLVM finds the instruction by itself."""
    has_conditional_moves: bool = True
    """False where a choice between two integers takes a branch."""
    shifts_each_lane: bool = True
    """False where LLVM takes a vector apart to shift its lanes by different amounts."""
    rounds_to_even: bool = False
    """One instruction rounds an f32 to the nearest whole number, in every rounding mode."""
    converts_vectors_to_integers: bool = True
    """False where floats must become integers a lane at a time."""
    scales_in_conversions: bool = False
    """LLVM would merge a product with a power of two into a vector's conversion, and may abort."""
    has_quiet_comparisons: bool = True
    """False where even a test of a vector for NaN raises `invalid`."""
    compares_with_broadcasts: bool = True
    """False where LLVM's code for `x < broadcast` is also true for NaN."""
    flushes_subnormals: bool = False
    """Its vector instructions take them for zero, so `bit_exact` keeps floats in scalars."""
    needs_aligned_access: bool = False
    """A load or a store faults unless its address is a multiple of its size, or of a word's."""
    unscheduled_features: tuple[str, ...] = ()
    """They keep LLVM from moving or merging loads. Where none do, no tile loads ahead."""
    vectorization_factor_bytes: int = 128
    """The most that one iteration of a column-wise reduction takes from a row."""
    default_stack_bytes: int = 65536
    core: Core = OUT_OF_ORDER
    caches: Caches = field(default_factory=Caches)

    @property
    def has_fma(self) -> bool:
        return self.multiply_add(DType.F32, DType.F32) is not None

    @property
    def multiplies_by_lane(self) -> bool:
        """Even in its widest vectors."""
        return self.by_lane_bytes >= self.register_bytes > 0

    def lanes(self, dtype: DType) -> int:
        return max(1, dict(self.widest_bytes).get(dtype, self.register_bytes) // dtype.size)

    def registers(self, dtype: DType, width: int) -> int:
        """How many vectors of `width` lanes it holds at once."""
        if width > 1:
            return self.register_count
        count = self.scalar_register_count or self.register_count
        return count // ceil(dtype.size / self.scalar_register_bytes)

    def multiply_add(self, factors: DType, accumulator: DType) -> MultiplyAdd | None:
        for each in self.multiply_adds:
            if each.factors is factors and each.accumulator is accumulator:
                return each
        return None


@dataclass(frozen=True)
class Target:
    name: str
    architecture: Architecture
    triple: str
    cpu: str
    features: tuple[str, ...]
    """As the user wrote them, each with its sign."""
    enabled_features: frozenset[str]
    """Every feature that the CPU and `features` turn on, by LLVM's names."""
    facts: CpuFacts
    abi: str | None = None
    sve_vector_bits: int | None = None
    """The width of its vectors, if it has SVE."""
    withheld_features: tuple[str, ...] = ()
    """Those of the CPU that orch keeps LLVM from using. They are not among the enabled ones."""
    description: str = ""
    runs_on: str | None = None
    option_sets: tuple[str, ...] | None = None
    variants: tuple["Target", ...] = ()
    """Best first. With variants, the CPU, features and facts above are the weakest one's."""
    for_int8: "Target | None" = None
    """The same with its `int8_variants` too, which a recipe that multiplies i8 gets."""

    @property
    def best_facts(self) -> CpuFacts:
        return self.variants[0].facts if self.variants else self.facts

    @property
    def compiler_features(self) -> tuple[str, ...]:
        return (*self.features, *(f"-{name}" for name in self.withheld_features))

    @property
    def vector_register_bytes(self) -> int:
        """As the hardware has them, and with variants the best one's."""
        return self.best_facts.register_bytes // self.best_facts.register_group

    @property
    def required_sve_bits(self) -> int | None:
        """The only vector length at which its code is right. Code for 128 bits keeps to the part
        of each register that NEON shares, and so suits any."""
        return None if self.sve_vector_bits == 128 else self.sve_vector_bits

    @property
    def object_format(self) -> ObjectFormat:
        return ObjectFormat.of(self.triple)

    @property
    def is_bare_metal(self) -> bool:
        return self.triple.split("-")[2] == "none"

    @property
    def is_hosted(self) -> bool:
        """Whether an operating system runs its code, on stacks that end in a guard page."""
        return not self.is_bare_metal and self.object_format is not ObjectFormat.WASM

    @property
    def is_position_independent(self) -> bool:
        """Firmware is linked at fixed addresses, and Windows relocates code."""
        if self.is_bare_metal:
            return self.architecture.pointer_bytes == 8
        return self.object_format is not ObjectFormat.COFF

    @property
    def is_linux(self) -> bool:
        """Android included."""
        return self.triple.split("-")[2] == "linux"

    @property
    def is_microcontroller(self) -> bool:
        """Whether its code runs from flash, where padding costs more than it gains."""
        return self.is_thumb or (self.is_bare_metal and self.architecture is Architecture.RISCV32)

    @property
    def is_thumb(self) -> bool:
        """Cortex-M: clang chooses Thumb only for a CPU that runs nothing else."""
        return self.triple.startswith("thumb")

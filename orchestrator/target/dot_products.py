"""Instructions that add several products of int8 factors to each int32 lane.

All are exact for every A. x86's `pmaddubsw` can saturate, so it serves only weights without -128.
"""

from typing import NamedTuple


class DotProduct(NamedTuple):
    """The numbers that the planner needs. codegen/builder/dot_products.py emits each, by name."""

    name: str
    features: str
    """What a CPU needs for it, by LLVM's names, with spaces between them."""
    terms: int
    """The products that it adds to each lane. They are neighbours along K."""
    lanes: tuple[int, ...]
    """The widths that its accumulator may have. 1 is an integer register."""
    instructions: int = 1
    """For one accumulator and one step."""
    unpacking: tuple[int, int] = (0, 0)
    """The instructions that a load from A, and one from B, needs first."""
    factor_registers: tuple[int, int] = (1, 1)
    """Those that each then takes."""
    needs_narrow_b: bool = False
    """No element of B may be -128."""
    needs_unsigned_a: bool = False
    """Then 128 is added to A, and 128 times the sum of each column of B is taken off again."""
    has_vector_factors: bool = True
    """False where a word in an integer register holds the terms."""
    most_sums: int | None = None
    """If only so many registers can be its accumulator."""

    @property
    def needs_constant(self) -> bool:
        """A register of 128s, or of ones to add pairs with."""
        return self.needs_unsigned_a or self.needs_narrow_b

    @property
    def has_scalar_sums(self) -> bool:
        return self.lanes == (1,)


X86 = (
    DotProduct("vpdpbusd", "avx512vnni avx512vl avx512bw", 4, (4, 8, 16), needs_unsigned_a=True),
    DotProduct("vpdpbusd", "avxvnni", 4, (4, 8), needs_unsigned_a=True),
    DotProduct("pmaddwd", "avx512bw", 2, (4, 8, 16), instructions=2, unpacking=(2, 1)),
    DotProduct("pmaddwd", "avx2", 2, (4, 8), instructions=2, unpacking=(2, 1)),
    DotProduct("pmaddwd", "sse2", 2, (4,), instructions=2, unpacking=(2, 1)),
    # |a| times b with a's sign. Two such products are at most 2 * 128 * 127, which fits 16 bits.
    DotProduct(
        "pmaddubsw",
        "avx2",
        terms=4,
        lanes=(4, 8),
        instructions=4,
        unpacking=(1, 0),
        factor_registers=(2, 1),
        needs_narrow_b=True,
    ),
)
NEON_SDOT = DotProduct("sdot", "dotprod", 4, (4,))
AARCH64 = (
    DotProduct("sdot", "sve", 4, (4, 8, 16)),
    NEON_SDOT,
    DotProduct("sadalp", "neon", 2, (4,), instructions=2),
)
ARM = (
    DotProduct("vpadal", "neon", 2, (4,), instructions=2),
    # Helium's loads can widen, which gives the shorter forms. Its sums need even registers.
    *(DotProduct("vmlava", "mve", terms, (1,), most_sums=8) for terms in (16, 8, 4)),
    DotProduct(
        "smlad",
        "dsp",
        4,
        (1,),
        instructions=2,
        unpacking=(2, 2),
        factor_registers=(2, 2),
        has_vector_factors=False,
    ),
)
WASM = (DotProduct("dot_i16x8_s", "simd128", 2, (4,), instructions=2, unpacking=(1, 1)),)

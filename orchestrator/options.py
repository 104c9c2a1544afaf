"""The options that steer code generation. One that is left out is the planner's choice."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from math import ceil
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, WithJsonSchema

from orchestrator.fields import Mistake, Settings, Switch, expected, integer, parse_integer

XLA_SPELLINGS = {
    "xla_cpu_optimize_for_size": "optimize_for_size",
    "xla_llvm_ir_gemm_tile_size": "gemm_tile_size",
    "xla_llvm_dot_tiling_factor": "gemv_tiling_factor",
    "xla_force_enable_experimental_llvm_ir_gemm": "force_tiled_gemm",
    "xla_enable_fast_math": "fast_math",
}
MAX_FACTOR = 64
MAX_TILE_STEPS = 4096
MAX_TILE_SUMS = 256
"""The most accumulators in a tile: eight times the registers of any CPU. It bounds the code's
size, since each accumulator gets its own copy of the activation."""
MOST_REGISTERS = 32
"""No target has more vector registers."""
_MAX_TILE_COLUMNS = 4096
_XLA_TILE = r"^\s*(\d{1,9})\s*:\s*(\d{1,9})\s*:\s*(\d{1,9})\s*(\*\s*vectwidth\s*)?$"
_TABLE_TILE = r"^\s*(\d{1,9})\s*[xX\u00d7]\s*(\d{1,9})\s*(?:[kK](\d{1,9})\s*)?(tuned\s*)?$"


class Visibility(StrEnum):
    """What a shared library that links a build exports of its symbols."""

    DEFAULT = "default"
    HIDDEN = "hidden"


class TileSize(NamedTuple):
    """A tile in XLA's notation, whose width follows the target's vectors."""

    rows: int
    k_steps: int
    vectors: int

    def __str__(self) -> str:
        return f"{self.rows}:{self.k_steps}:{self.vectors}*vectwidth"

    @property
    def in_columns(self) -> "TileShape":
        """The tile with N columns rather than N vectors, to suggest when N seems mistaken."""
        return TileShape(self.rows, self.vectors, self.k_steps)


@dataclass(frozen=True)
class TileShape:
    """A tile as the tables show it, in elements."""

    rows: int
    columns: int
    k_steps: int | None
    """The terms of K in one iteration. None leaves them to the planner."""

    def __str__(self) -> str:
        return f"{self.rows}x{self.columns}" + (f" k{self.k_steps}" if self.k_steps else "")

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """None if the text has another form. The numbers are not checked against any limit."""
        if not (match := re.match(_TABLE_TILE, text)):
            return None
        return cls(int(match[1]), int(match[2]), int(match[3]) if match[3] else None)

    def matches(self, shown: str) -> bool:
        """Whether a table's tile is this one. If this one leaves K open, any K matches."""
        return str(self) in (shown, shown.partition(" ")[0])

    def within_limits(self, lanes: int) -> "TileShape":
        """The tile cut down to the limits on M:K:N tiles, which bound the size of the code."""
        vectors = min(ceil(self.columns / lanes), MAX_FACTOR, MAX_TILE_SUMS // self.rows)
        most_steps = min(MAX_FACTOR, MAX_TILE_STEPS // (self.rows * vectors))
        k_steps = self.k_steps and min(self.k_steps, most_steps)
        return TileShape(self.rows, min(self.columns, vectors * lanes), k_steps)


def _parse_tile_size(value: object) -> TileSize | TileShape:
    if shape := TileShape.parse(str(value)):
        parse_integer(shape.rows, 1, MAX_FACTOR)
        parse_integer(shape.columns, 1, _MAX_TILE_COLUMNS)
        if shape.k_steps is not None:
            parse_integer(shape.k_steps, 1, MAX_TILE_STEPS)
        return shape
    match = re.match(_XLA_TILE, str(value))
    if not match:
        raise expected(
            "a tile as the tables show it, or M:K:N*vectwidth",
            value,
            "4x16 k8 is 4 rows by 16 columns with 8 steps of K; 4:8:2*vectwidth is 2 vectors wide",
        )
    tile = TileSize(*(parse_integer(part, 1, MAX_FACTOR) for part in match.groups()[:3]))
    if tile.rows * tile.k_steps * tile.vectors > MAX_TILE_STEPS:
        raise expected(f"M*K*N of at most {MAX_TILE_STEPS}", value, "choose a smaller tile")
    if tile.rows * tile.vectors > MAX_TILE_SUMS:
        raise expected(f"M*N of at most {MAX_TILE_SUMS}", value, "choose a smaller tile")
    return tile


def _parse_factor(value: object) -> int:
    if any(re.match(each, str(value)) for each in (_TABLE_TILE, _XLA_TILE, r"k\d+$")):
        raise expected(
            "one number",
            value,
            "the tile 4x16 k8 has 4 rows and 8 steps of K; a gemm takes a whole tile as "
            "gemm_tile_size",
        )
    return parse_integer(value, 1, MAX_FACTOR)


def _parse_width(value: object) -> int:
    width = parse_integer(value, 1, MAX_FACTOR)
    if width.bit_count() != 1:
        above = 1 << width.bit_length()
        raise expected("a power of two", width, f"try {above // 2} or {above}")
    return width


_Tile = Annotated[
    TileSize | TileShape | None,
    PlainValidator(_parse_tile_size),
    PlainSerializer(str, when_used="unless-none"),
    WithJsonSchema({"type": "string", "pattern": f"{_TABLE_TILE}|{_XLA_TILE}"}),
]
_Width = Annotated[int | None, BeforeValidator(_parse_width)]
_Factor = Annotated[int | None, BeforeValidator(_parse_factor)]


class Options(Settings):
    optimize_for_size: Switch = Field(False, description="Smallest code.")
    gemm_tile_size: _Tile = Field(
        None,
        description="The register tile as the tables show it, such as 4x16 k8, or M:K:N*vectwidth.",
    )
    gemv_tiling_factor: _Factor = Field(
        None, description="Rows (row layout) or columns (col layout) in a GEMV tile."
    )
    force_tiled_gemm: Switch = Field(False, description="Always the plain register-tiled GEBP.")
    max_vectorization_width: _Width = Field(None, description="Most elements in a vector.")
    min_vectorization_width: _Width = Field(
        None, description="Fewest elements in a vector; a smaller remainder is scalar."
    )
    k_tiling_factor: _Factor = Field(None, description="K steps in one loop iteration.")
    fast_math: Switch = Field(False, description="May assume that there is no NaN or infinity.")
    bit_exact: Switch = Field(False, description="The same result bits on every target.")
    max_stack_bytes: Annotated[int | None, integer(0, 1 << 26)] = Field(
        None, description="Stack that a call may use."
    )

    def given(self) -> dict[str, Any]:
        """The options that were written, as JSON values."""
        return self.model_dump(mode="json", exclude_unset=True)

    def overridden_by(self, other: Self) -> Self:
        return self.model_copy(update={key: getattr(other, key) for key in other.model_fields_set})

    def mistakes(self) -> Iterator[Mistake]:
        """Yields a mistake for each pair of options that contradict each other."""
        least, most = self.min_vectorization_width, self.max_vectorization_width
        if least and most and least > most:
            yield Mistake(
                f"min_vectorization_width {least} contradicts max_vectorization_width {most}",
                "the minimum may be at most the maximum",
                "min_vectorization_width",
            )
        tile, factor = self.gemm_tile_size, self.k_tiling_factor
        if tile and factor and tile.k_steps not in (factor, None):
            yield Mistake(
                f"k_tiling_factor {factor} contradicts the K of gemm_tile_size {tile}",
                "make them equal, or leave k_tiling_factor out",
                "k_tiling_factor",
            )
        if self.fast_math and self.bit_exact:
            yield Mistake("fast_math contradicts bit_exact", "turn one of them off", "fast_math")

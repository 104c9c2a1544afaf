"""Plans for work that has a diagonal: factorisations, substitutions and symmetric products.

All cut their result into strips of columns, and each strip into tiles of a few rows. Since the
length of a loop then depends on the strip, the loops have indices, unless all are written out.

        strip     strip    rest
      +---------+---------+----+
      | diagonal|  tile   |tile|
      +----+----+---------+----+
           |diag|  tile   |tile|
           +----+---------+----+
                | diagonal|tile|
                +----+----+----+
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from math import ceil, prod

from orchestrator.dtypes import DType
from orchestrator.ir.linalg import Factorization, Method, Substitution
from orchestrator.ir.matmul import Matmul
from orchestrator.ir.packing import Packing, Panels
from orchestrator.ir.sizes import power_of_two_below
from orchestrator.options import Options
from orchestrator.planner.constraints import Flags, stack_limit
from orchestrator.planner.packed_layouts import SECOND_COPY_GAIN
from orchestrator.planner.vectors import cut_exactly, vector_width
from orchestrator.planner.work import Work
from orchestrator.target.model import CpuFacts

TILE_ROWS = 4
"""The usual height. Cholesky and LDL' have it on every target, since it decides the rounding."""
_LU_COLUMNS = 8
"""On every target, since it decides the signs of zeros."""
_MOST_VECTORS_IN_A_ROW = 4
_MOST_COLUMNS_AT_A_DIAGONAL = 16
"""Each tile along the diagonal of a strip has another shape, and so code of its own."""
_MOST_WRITTEN_OUT, _MOST_WRITTEN_OUT_IN_FLASH = 256, 128
"""Multiply-add instructions."""
_MOST_BUFFER_BYTES = 1 << 14

Triangular = Factorization | Substitution | Matmul


@dataclass(frozen=True)
class TriangularPlan:
    work: Triangular
    """A matmul is a symmetric one."""
    rows: int
    columns: int
    """Of a whole tile, and so of a whole strip."""
    width: int
    """The most lanes in a vector."""
    most_sums: int
    """The accumulators that fit the registers. A tile with more goes along K several times."""
    k_steps: int
    is_written_out: bool
    flags: Flags
    cycles: float = field(default=0, compare=False)
    """An estimate, for a product only."""
    packing: Packing | None = None
    buffer_bytes: int = 0
    """On the stack, where a product transposes each strip of a B that has contiguous columns."""

    @property
    def strategy(self) -> str:
        if isinstance(self.work, Factorization):
            return self.work.method
        return "substitution" if isinstance(self.work, Substitution) else "symmetric"

    @property
    def tile_shape(self) -> str:
        return f"{self.rows}x{self.columns} k{self.k_steps}"

    def describe_loops(self) -> list[str]:
        notes = [f"strips of {self.columns} columns", f"lanes={self.width}"]
        applies = {
            "written out": self.is_written_out,
            "b packed along n": self.packing,
            "b copied to the stack": self.buffer_bytes,
        }
        notes += [words for words in applies if applies[words]]
        return [", ".join(notes)]


def plan_factorization(work: Factorization, options: Options, facts: CpuFacts) -> TriangularPlan:
    if work.method is Method.LU:
        plan = _plan(work, work.result.dtype, work.size, work.size**3, options, facts)
        rows = plan.most_sums // _vector_count(_LU_COLUMNS, plan.width)
        rows = power_of_two_below(max(1, min(rows, TILE_ROWS)))
        return replace(plan, rows=rows, columns=_LU_COLUMNS, k_steps=min(plan.k_steps, rows))
    plan = _plan(work, work.result.dtype, work.size, work.size**3 / 6, options, facts)
    # Wider strips take twice the code for their diagonal, and measure no faster.
    return replace(plan, columns=min(plan.columns, max(2 * plan.width, 2 * TILE_ROWS)))


def plan_substitution(work: Substitution, options: Options, facts: CpuFacts) -> TriangularPlan:
    multiply_adds = work.size**2 / 2 * work.columns
    plan = _plan(work, work.result.dtype, work.columns, multiply_adds, options, facts)
    plan = replace(plan, columns=min(plan.columns, work.columns))
    # A row of one vector has a single sum, and four of those would wait for each other.
    is_narrow = _vector_count(plan.columns, plan.width) == 1 and plan.k_steps > 1
    return replace(plan, rows=2 * TILE_ROWS) if is_narrow else plan


def plan_symmetric(matmul: Matmul, options: Options, facts: CpuFacts) -> TriangularPlan:
    """A constant B whose rows are not contiguous is stored again if that pays."""
    b, n = matmul.b, matmul.n
    plan = _priced(replace(matmul, b=replace(b, is_packable=False)), options, facts)
    if b.is_packable and b.n != 1 and not any(b.batch) and not options.optimize_for_size:
        along_n = replace(b, is_packable=False).with_strides(n=1, k=n)
        packed = _priced(replace(matmul, b=along_n), options, facts)
        if packed.cycles * SECOND_COPY_GAIN < plan.cycles:
            once = (1,) * len(matmul.batch)
            return replace(packed, packing=Packing(b, along_n, once, matmul.k, (Panels(n, 1),), 1))
    return plan


def _plan(
    work: Triangular,
    dtype: DType,
    all_columns: int,
    multiply_adds: float,
    options: Options,
    facts: CpuFacts,
) -> TriangularPlan:
    for_size = options.optimize_for_size
    width = vector_width(dtype, options, facts)
    registers = facts.registers(dtype, width)
    # Beside the sums: a row of B, an element of A for each row or for one, and maybe a product.
    spare = TILE_ROWS if facts.multiplies_by_lane and width > 1 else 1
    spare += options.bit_exact or not facts.multiply_add(dtype, dtype)
    vectors = max(1, min((registers - spare) // (TILE_ROWS + 1), _MOST_VECTORS_IN_A_ROW))
    most_sums = max(TILE_ROWS, registers - spare - vectors)
    columns = width * (1 if for_size else vectors)
    if not isinstance(work, Substitution):
        columns = min(columns, _MOST_COLUMNS_AT_A_DIAGONAL)
        columns = max(TILE_ROWS, columns - columns % TILE_ROWS)
    instructions = multiply_adds * _vector_count(all_columns, width) / all_columns
    is_in_flash = facts.core.fetch_cycles_per_instruction or dtype in facts.emulated_types
    most = _MOST_WRITTEN_OUT_IN_FLASH if is_in_flash else _MOST_WRITTEN_OUT
    is_written_out = instructions <= most and not for_size and facts.names_registers
    is_short = for_size or dtype in facts.emulated_types or not facts.names_registers
    wanted = options.k_tiling_factor or (1 if is_short else TILE_ROWS)
    k_steps = power_of_two_below(min(wanted, TILE_ROWS))  # It must divide the rows of a tile.
    flags = Flags.of(options)
    return TriangularPlan(
        work, TILE_ROWS, columns, width, most_sums, k_steps, is_written_out, flags
    )


def _vector_count(columns: int, width: int) -> int:
    return len(cut_exactly(columns, width))


def _priced(matmul: Matmul, options: Options, facts: CpuFacts) -> TriangularPlan:
    n, k = matmul.n, matmul.k
    plan = _plan(matmul, matmul.accumulator, n, n * (n + TILE_ROWS) / 2 * k, options, facts)
    total, transposing = Work(), Work()
    if matmul.b.n != 1 and plan.width > 1:
        transposing = Work(loads=1, shuffles=2)
        size = k * min(n, plan.columns) * matmul.b.dtype.size
        if n > 2 * TILE_ROWS and size <= min(_MOST_BUFFER_BYTES, stack_limit(options, facts) // 2):
            total = (transposing + Work(loads=1, stores=1)) * (k * _vector_count(n, plan.width))
            plan, transposing = replace(plan, buffer_bytes=size), Work()
    for vectors in _vectors_in_each_tile(n, plan.columns, plan.width):
        step = Work(arithmetic=TILE_ROWS * vectors, loads=TILE_ROWS + vectors)
        step += transposing * vectors
        finish = Work(
            matmul.epilogue_operations, loads=len(matmul.side_inputs), shuffles=1, stores=1
        )
        total += step * k + finish * (2 * TILE_ROWS * vectors)
    return replace(plan, cycles=prod(matmul.batch) * total.cycles(facts.core))


def _vectors_in_each_tile(size: int, columns: int, width: int) -> Iterator[int]:
    for first in range(0, size, columns):
        end = min(first + columns, size)
        for tile in range(ceil(end / TILE_ROWS)):
            yield _vector_count(end - max(first, tile * TILE_ROWS), width)

"""The steps of a tile with a dot-product instruction. planner/tiles/dot_product.py explains it."""

from collections.abc import Iterator
from functools import cache

from llvmlite import ir

from orchestrator.codegen.builder.cursor import Cursor
from orchestrator.codegen.builder.dot_products import DotProductBuilder, Factor
from orchestrator.codegen.builder.lane_reduction import reduce_lanes
from orchestrator.codegen.builder.memory import Idle, Loader, Offsets
from orchestrator.codegen.builder.vectors import VectorBuilder, vector_of, width_of
from orchestrator.codegen.matmul.grouped_packing import in_group_row
from orchestrator.codegen.matmul.steps import Accumulators, Steps
from orchestrator.ir.matmul import Groups, Matmul
from orchestrator.ir.sizes import power_of_two_below
from orchestrator.planner.tiles.dot_product import DotProductTile


class GroupedSteps(Steps):
    _tile: DotProductTile

    def __init__(self, vectors: VectorBuilder, matmul: Matmul, tile: DotProductTile) -> None:
        super().__init__(vectors, matmul, tile, None)
        self._bytes = vectors.of_type(matmul.a.dtype)
        self._dot = DotProductBuilder(vectors, tile.instruction)
        self._cells = tile.b_cells()
        self._widths = [len(cells) * tile.k_lanes for cells in self._cells]

    def begin(self, start: Cursor, addend: list[ir.Value] | None) -> tuple[Cursor, Accumulators]:
        """If the tile sums the columns of B, their accumulators come last."""
        tile, builder = self._tile, self._vectors.builder
        of_a_row = [self._vectors.constant(0, width) for width in self._widths]
        first = addend or of_a_row * tile.rows
        if self.b.groups and self.b.groups.has_sums:
            wanted = [in_group_row(cells, Groups.SUM_BYTES) for cells in self._cells]
            loader = Loader(self._bytes, start[self.b], wanted, Idle.UNDEFINED)
            loaded = zip(map(loader.load, wanted), of_a_row, strict=True)
            sums = [builder.bitcast(each, zero.type) for each, zero in loaded] * tile.rows
            first = [builder.sub(*pair) for pair in zip(first, sums, strict=True)]
            groups = self._bytes.address(start[self.b], Groups.SUM_BYTES * tile.columns)
            start = Cursor(start.flow, {**start.pointers, self.b: groups})
        further_rows = tile.rows * (tile.k_split - 1) + tile.sums_columns(self._matmul)
        return start, [*first, *of_a_row * further_rows]

    def emit_lazily(self, at: Cursor, terms: int, accumulators: Accumulators) -> Iterator[ir.Value]:
        tile, size = self._tile, self._tile.step_terms
        firsts = range(0, terms, size)
        a_loader = _GroupLoader(self._bytes, at[self.a], self._matmul, tile, terms)
        wanted = [self._b_offsets(cells, k, terms) for k in firsts for cells in self._cells]
        b_loader = Loader(self._bytes, at[self.b], wanted, Idle.UNDEFINED)
        for step, first in enumerate(firsts):
            self._emit_step(a_loader, b_loader, first, terms, step % tile.k_split, accumulators)
        return iter(())

    def results(self, accumulators: Accumulators) -> list[ir.Value]:
        tile, vectors = self._tile, self._vectors
        totals = self._totals(accumulators[: tile.accumulators * tile.k_split])
        if tile.sums_columns(self._matmul):
            pairs = zip(totals, accumulators[-tile.b_vectors :] * tile.rows, strict=True)
            totals = [vectors.builder.sub(*pair) for pair in pairs]
        if (width := tile.k_lanes) > 1:
            groups = (totals[first : first + width] for first in range(0, len(totals), width))
            return [reduce_lanes(vectors, group, width, vectors.add) for group in groups]
        if tile.sums_are_results:
            return totals
        return [
            vectors.from_lanes([p and totals[p.m * tile.columns + p.n] for p in lanes])
            for lanes in tile.results()
        ]

    def _emit_step(
        self,
        a_loader: "_GroupLoader",
        b_loader: Loader,
        first: int,
        terms: int,
        accumulator_set: int,
        accumulators: Accumulators,
    ) -> None:
        """The step that adds the terms from `first` on. Each factor is loaded at its first use."""
        tile, dot = self._tile, self._dot
        start = min(first, terms - tile.step_terms)

        @cache
        def a_factor(row: int, width: int) -> Factor:
            return dot.prepared_a(a_loader.load(row, start, width))

        @cache
        def b_factor(vector: int) -> Factor:
            offsets = self._b_offsets(self._cells[vector], first, terms)
            if tile.instruction.has_vector_factors:
                loaded = b_loader.load(offsets)
            else:
                loaded = b_loader.load_as_integer(offsets)
            if start < first and not self.b.groups:
                loaded = self._without_first_bytes(loaded, first - start)
            if tile.sums_columns(self._matmul):
                slot = vector - tile.b_vectors
                accumulators[slot] = dot.add_to_column_sums(accumulators[slot], loaded)
            return dot.prepared(loaded)

        places = list(enumerate(tile.places(), accumulator_set * tile.accumulators))
        if tile.holds_a(self._matmul, self._vectors.facts):
            places.sort(key=lambda each: each[1][1])
        for slot, (row, vector) in places:
            b, a = b_factor(vector), a_factor(row, self._widths[vector])
            accumulators[slot] = dot.accumulate(accumulators[slot], a, b)

    def _b_offsets(self, cells: list[int | None], first: int, terms: int) -> Offsets:
        size = self._tile.step_terms
        if self.b.groups:
            return in_group_row(cells, size, first * self._tile.columns)
        (column,), start = cells, min(first, terms - size)
        assert column is not None
        return tuple(column * self.b.n + k for k in range(start, start + size))

    def _without_first_bytes(self, loaded: ir.Value, count: int) -> ir.Value:
        if isinstance(loaded.type, ir.IntType):
            return self._vectors.builder.and_(loaded, loaded.type(-1 << 8 * count))
        mask = [0 if lane < count else -1 for lane in range(width_of(loaded))]
        return self._vectors.builder.and_(loaded, loaded.type(mask))


class _GroupLoader:
    """Loads one step's terms of a row of A, and repeats them for each column of a vector."""

    def __init__(
        self,
        vectors: VectorBuilder,
        pointer: ir.Value,
        matmul: Matmul,
        tile: DotProductTile,
        terms: int,
    ) -> None:
        self._vectors, self._tile, self._terms = vectors, tile, terms
        self._by_lane = tile.multiplies_by_lane(matmul, vectors.facts)
        self._pointer, self._row_stride = pointer, matmul.a.m
        self._row = cache(self._row_address)
        self._groups = cache(self._load_groups)

    def load(self, row: int, start: int, width: int) -> ir.Value:
        vectors, size, instruction = self._vectors, self._tile.step_terms, self._tile.instruction
        if instruction.has_vector_factors and width == self._tile.k_lanes:  # One column.
            return vectors.load(self._row(row), start, size)
        first, count = start, 1
        if self._by_lane and start % size == 0:
            # The widest load that holds it, among those that divide the row.
            count = power_of_two_below(width)
            while (first := start - start % (count * size)) + count * size > self._terms:
                count //= 2
        groups = self._groups(row, first, count)
        if not instruction.has_vector_factors:
            return groups
        repeated = vectors.shuffle(groups, None, [(start - first) // size] * width)
        return vectors.builder.bitcast(repeated, vector_of(vectors.element, width * size))

    def _row_address(self, row: int) -> ir.Value:
        address = self._vectors.address(self._pointer, row * self._row_stride)
        # LLVM would otherwise compute an address for each load that is too far from the pointer.
        has_short_reach = (
            self._vectors.facts.broadcast_reach or self._vectors.facts.byte_vector_reach
        )
        return self._vectors.flow.opaque(address) if row and has_short_reach else address

    def _load_groups(self, row: int, start: int, count: int) -> ir.Value:
        vectors, kind = self._vectors, vector_of(ir.IntType(8 * self._tile.step_terms), count)
        vectors.flow.barrier()
        return vectors.builder.load(vectors.address(self._row(row), start), align=1, typ=kind)

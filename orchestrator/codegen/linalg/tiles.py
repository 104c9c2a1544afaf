"""The loops over strips and tiles, and the two things that happen to a tile in its registers: it
takes in a product, and it is solved for with a small triangle."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import ceil

from llvmlite import ir

from orchestrator.codegen.builder.memory import Idle, Loader
from orchestrator.codegen.builder.vectors import VectorBuilder
from orchestrator.codegen.linalg.blocks import Block, Index, Segment, Submatrix, segments_of
from orchestrator.ir.linalg import Diagonal
from orchestrator.planner.triangular import TILE_ROWS, TriangularPlan

_Sums = dict[Segment, ir.Value | None]
"""None stands for a sum that has no term yet."""


class Tiles:
    def __init__(self, vectors: VectorBuilder, plan: TriangularPlan) -> None:
        self.vectors, self.plan = vectors, plan
        self._flow, self._builder = vectors.flow, vectors.builder

    def value(self, index: Index) -> ir.Value:
        return self._flow.index(index) if isinstance(index, int) else index

    def plus(self, x: Index, y: Index) -> Index:
        if isinstance(x, int) and isinstance(y, int):
            return x + y
        return self._builder.add(self.value(x), self.value(y))

    def loop(
        self,
        name: str,
        start: Index,
        end: Index,
        step: int = 1,
        carried: list[ir.Value] | None = None,
    ) -> Iterator[Index]:
        """Yields once for the body of a loop, or once for each index if it is written out. The
        body replaces what is `carried`. `step` must divide the distance."""
        if isinstance(start, int) and isinstance(end, int):
            indices = range(start, end, step)
            if self.plan.is_written_out or len(indices) < 2:
                yield from indices
                return
        with self._flow.count_up(name, self.value(start), self.value(end), step, carried) as index:
            yield index

    def pieces(self, name: str, start: Index, end: int, size: int) -> Iterator[tuple[Index, int]]:
        """The first index and the length of each. `size` must divide `start`."""
        rest = end % size
        for first in self.loop(name, start, end - rest, size):
            yield first, size
        if rest:
            yield end - rest, rest

    def strips(self, columns: int) -> Iterator[tuple[Index, int]]:
        return self.pieces("strip", 0, columns, self.plan.columns)

    def segments(self, rows: int, columns: int, first_column: int = 0) -> list[Segment]:
        return segments_of(range(rows), range(first_column, columns), self.plan.width)

    def diagonal_segments(self, top: int, columns: int) -> list[Segment]:
        """Of the tile that meets the diagonal `top` rows into a strip, from there to the strip's
        end. Segments that lie wholly below the diagonal are left out."""
        rows = range(top, min(top + TILE_ROWS, columns))
        return [r for r in segments_of(rows, range(top, columns), self.plan.width) if r.end > r.row]

    def product(self, segments: Sequence[Segment], a: Submatrix, b: Submatrix, depth: int) -> Block:
        return self._add_product(dict.fromkeys(segments), a, b, depth, is_negated=False)

    def minus_product(self, block: Block, a: Submatrix, b: Submatrix, depth: Index) -> Block:
        """A `depth` that is no number must be a multiple of the plan's `k_steps`."""
        return self._add_product(dict(block), a, b, depth, is_negated=True)

    def substituted(self, block: Block, triangle: Submatrix, diagonal: Diagonal) -> Block:
        """X with TX = block, for the lower triangle T that has as many rows."""
        vectors, block = self.vectors, dict(block)
        for row in sorted({segment.row for segment in block}):
            if diagonal is not Diagonal.UNIT:
                inverse = triangle.get(row, row)
                if diagonal is Diagonal.PLAIN:
                    inverse = self._builder.fdiv(vectors.constant(1, 1), inverse)
                block |= self.scaled_row(block, row, inverse)
            later: _Sums = {segment: value for segment, value in block.items() if segment.row > row}
            solved = {each._replace(row=0): block[each] for each in block if each.row == row}
            self._step(later, self._loader(triangle.at(0, row), later, 1), solved, is_negated=True)
            block |= later
        return block

    def scaled_row(self, block: Block, row: int, scalar: ir.Value) -> Block:
        own = [segment for segment in block if segment.row == row]
        factors = zip(own, self.repeated(scalar, own), strict=True)
        return {each: self.vectors.multiply(block[each], factor) for each, factor in factors}

    def repeated(self, scalar: ir.Value, segments: Sequence[Segment]) -> list[ir.Value]:
        """A vector full of it for each segment."""
        vectors = self.vectors
        widths = [vectors.computed_width(segment.width) for segment in segments]
        widest = vectors.pin(vectors.shuffle(scalar, None, [0] * max(widths, default=1)))
        return [scalar if n == 1 else vectors.shuffle(widest, None, range(n)) for n in widths]

    def _add_product(
        self, sums: _Sums, a: Submatrix, b: Submatrix, depth: Index, is_negated: bool
    ) -> Block:
        by_columns, most = sorted(sums, key=lambda segment: segment.start), self.plan.most_sums
        parts = ceil(len(sums) / most)
        for part in range(parts):
            segments = by_columns[part * len(sums) // parts : (part + 1) * len(sums) // parts]
            own = {segment: sums[segment] for segment in sorted(segments)}
            self._along_k(own, a, b, depth, is_negated)
            sums |= own
        return sums

    def _along_k(
        self, sums: _Sums, a: Submatrix, b: Submatrix, depth: Index, is_negated: bool
    ) -> None:
        vectors, k_steps = self.vectors, self.plan.k_steps
        steps = partial(self._steps, sums, is_negated=is_negated)
        if isinstance(depth, int) and (self.plan.is_written_out or depth < 2 * k_steps):
            for k in range(0, depth, TILE_ROWS):
                steps(a.at(0, k), b.at(k, 0), min(TILE_ROWS, depth - k))
            return
        rest = depth % k_steps if isinstance(depth, int) else 0
        carried = [
            vectors.empty_sum(vectors.computed_width(segment.width)) if value is None else value
            for segment, value in sums.items()
        ]
        carried += [a.pointer, b.pointer]
        for _ in self.loop("k", 0, self.plus(depth, -rest), k_steps, carried):
            sums.update(zip(sums, carried, strict=False))
            here_a, here_b = replace(a, pointer=carried[-2]), replace(b, pointer=carried[-1])
            steps(here_a, here_b, k_steps)
            carried[:] = [*sums.values(), here_a.at(0, k_steps).pointer]
            carried.append(here_b.at(k_steps, 0).pointer)
        sums.update(zip(sums, carried, strict=False))
        steps(replace(a, pointer=carried[-2]), replace(b, pointer=carried[-1]), rest)

    def _steps(self, sums: _Sums, a: Submatrix, b: Submatrix, count: int, is_negated: bool) -> None:
        from_a = self._loader(a, sums, count)
        columns = dict.fromkeys(segment._replace(row=0) for segment in sums)
        at_once = b.rows_at_once if max(segment.width for segment in sums) > 1 else 1
        for first in range(0, count, at_once):
            terms = range(first, min(first + at_once, count))
            # Rows that are loaded together would take too many registers for all columns at once.
            for group in [[each] for each in columns] if at_once > 1 else [list(columns)]:
                loaded = b.load([segment._replace(row=k) for k in terms for segment in group])
                if at_once > 1:
                    from_a = self._loader(a, sums, count)
                for k in terms:
                    row = {segment: loaded[segment._replace(row=k)] for segment in group}
                    self._step(sums, from_a, row, is_negated, k)

    def _loader(self, a: Submatrix, sums: _Sums, count: int) -> tuple[Submatrix, Loader]:
        """For the first `count` elements in each of the rows of A that the sums have."""
        facts = self.vectors.facts
        wanted = [a.offsets((segment.row, k) for k in range(count)) for segment in sums]
        in_a_load = self.plan.width if facts.multiplies_by_lane else 1
        return a, Loader(self.vectors, a.pointer, wanted, Idle.CHEAPEST, in_a_load)

    def _step(
        self,
        sums: _Sums,
        from_a: tuple[Submatrix, Loader],
        row: Block,
        is_negated: bool,
        k: int = 0,
    ) -> None:
        """Adds the outer product of column k of A and a row of B, whose segments have the row 0."""
        vectors, (a, loader) = self.vectors, from_a
        widest = vectors.computed_width(max((segment.width for segment in row), default=1))
        for segment in sorted(sums, key=lambda segment: (segment.row, segment.width)):
            if (of_b := row.get(segment._replace(row=0))) is None:
                continue
            offsets = (a.offset(segment.row, k),) * segment.width
            if vectors.facts.multiplies_by_lane:
                of_a = loader.load(offsets)
            else:
                of_a = loader.broadcast_from_wider(offsets, widest)
            of_b = self._builder.fneg(of_b) if is_negated else of_b
            sums[segment] = vectors.accumulate(of_b, of_a, sums[segment])

"""Asks the caches for what a blocked plan will read next, while the multipliers are busy.

A CPU's own prefetcher follows long runs of memory, and a block is many short ones. So each tile
asks for its own part of C before it starts, and from its loop along K for the next tile's rows of
A and for a share of the next panel of B. Those come a few cache lines at a time: a burst would
fill the queue of misses, and hold up the loads behind it.

A prefetch never faults, so those of the last tile and the last panel may point past the matrices.
"""

from math import ceil
from typing import NamedTuple

from llvmlite import ir

from orchestrator.codegen.builder.cursor import Cursor
from orchestrator.codegen.builder.vectors import VectorBuilder
from orchestrator.ir.matmul import Matmul, Matrix, Point
from orchestrator.ir.sizes import is_runtime, power_of_two_below, typical
from orchestrator.planner.caches import LINE_BYTES
from orchestrator.planner.plan import Blocking, Strip
from orchestrator.planner.tiles.base import Tile

_MOST_LINES_AT_ONCE = 16


class _Runs(NamedTuple):
    """A panel of B as the runs of memory that it is made of. Distances are in elements."""

    number: int
    distance: int
    lines: list[int]
    """An element in each cache line of the first run."""


class Prefetcher:
    """For the tiles of one strip in one block. It emits nothing for a plan without blocks."""

    def __init__(
        self,
        vectors: VectorBuilder,
        top: Cursor,
        matmul: Matmul,
        strip: Strip,
        blocking: Blocking | None,
    ) -> None:
        """`matmul` is the block's, with B where it is read from memory."""
        self._vectors, self._flow, self._matmul = vectors, vectors.flow, matmul
        self._wants_a = bool(blocking and blocking.prefetches_a)
        self._wants_c = bool(blocking and blocking.prefetches_c)
        self._b_runs: _Runs | None = None
        self.carried: list[ir.Value] = []
        """What the loops of the strip must carry: the next run of B, and the rounds left."""
        if blocking and blocking.prefetches_b:
            runs = _runs_of_panel(matmul.b, matmul.k, strip.columns.size)
            tiles = (blocking.m or typical(matmul.m)) / strip.bands[0].tile.rows
            rounds = tiles * matmul.k / _in_a_line(matmul.a)
            most = max(1, _MOST_LINES_AT_ONCE // len(runs.lines))
            self._b_runs, self._runs_at_once = runs, min(ceil(runs.number / rounds), most)
            next_strip = matmul.b.n * strip.columns.size
            first = vectors.of_type(matmul.b.dtype).address(top[matmul.b], next_strip)
            self.carried += [first, self._flow.index(runs.number // self._runs_at_once)]

    def before_tile(self, corner: Cursor, tile: Tile) -> None:
        c = self._matmul.c
        if self._wants_c:
            for row in range(tile.rows):
                for column in _one_in_each_line(c, tile.columns, c.m):
                    offset = c.offset(Point(row, column))
                    self._vectors.of_type(c.dtype).prefetch(corner[c], offset, cache_level=1)

    def in_loop_along_k(self, a_pointer: ir.Value, tile: Tile, iterations_left: ir.Value) -> None:
        """Emits a round of prefetches for each time that the loop uses up a line of A's rows."""
        if not self._wants_a and not self._b_runs:
            return
        a, flow, builder = self._matmul.a, self._flow, self._flow.builder
        period = power_of_two_below(max(1, _in_a_line(a) // (tile.k_steps * tile.step_terms)))
        phase = builder.and_(iterations_left, flow.index(period - 1))
        ends_a_line = builder.icmp_unsigned("==", phase, flow.index(1 % period))
        with flow.when("prefetch", ends_a_line, self.carried):
            if self._wants_a:
                for row in range(tile.rows, 2 * tile.rows):
                    self._vectors.of_type(a.dtype).prefetch(a_pointer, row * a.m, cache_level=2)
            if self._b_runs:
                self._prefetch_b(self._b_runs)

    def _prefetch_b(self, runs: _Runs) -> None:
        flow, vectors = self._flow, self._vectors.of_type(self._matmul.b.dtype)
        pointer, rounds_left = self.carried
        is_unfinished = flow.builder.icmp_unsigned("!=", rounds_left, flow.index(0))
        with flow.when("prefetch.b", is_unfinished, self.carried):
            for _ in range(self._runs_at_once):
                for offset in runs.lines:
                    vectors.prefetch(pointer, offset, cache_level=2)
                pointer = vectors.address(pointer, runs.distance)
            self.carried[:] = [pointer, flow.builder.sub(rounds_left, flow.index(1))]


def _runs_of_panel(b: Matrix, depth: int, columns: int) -> _Runs:
    if b.in_panels:
        # It is all one run, which is taken line by line.
        return _Runs(ceil(depth * columns / _in_a_line(b)), _in_a_line(b), [0])
    if b.n == 1:
        return _Runs(depth, b.k, _one_in_each_line(b, columns, b.k))
    return _Runs(columns, b.n, _one_in_each_line(b, depth, b.n))


def _in_a_line(matrix: Matrix) -> int:
    return LINE_BYTES // matrix.dtype.size


def _one_in_each_line(matrix: Matrix, length: int, distance: int) -> list[int]:
    """For runs of `length` elements that lie `distance` apart. Unless each starts a line, its last
    element may lie in one more."""
    line = _in_a_line(matrix)
    firsts = list(range(0, length, line))
    is_aligned = not is_runtime(distance) and distance % line == length % line == 0
    return firsts if is_aligned or firsts[-1] == length - 1 else [*firsts, length - 1]

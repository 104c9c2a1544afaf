"""The one matrix product that `gemm`, `gemv`, and a program's products and convolutions become."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from math import prod
from typing import ClassVar, NamedTuple, Self

from orchestrator.dtypes import DType
from orchestrator.ir.expr import Opcode
from orchestrator.ir.math.activations import ACTIVATIONS
from orchestrator.ir.scalar_function import ScalarFunction
from orchestrator.ir.sizes import RUNTIME, round_up
from orchestrator.ir.sparsity import Sparsity
from orchestrator.ir.strides import Access, Shape


class Axis(IntEnum):
    """The last three loops, as indices into `strides`. The batch loops come before them."""

    M = -3
    N = -2
    K = -1


class Point(NamedTuple):
    m: int
    n: int
    k: int = 0


class Tap(NamedTuple):
    """One of a window's outer loops, such as that over a filter's rows."""

    length: int
    stride: int


class Window(NamedTuple):
    """How a convolution's input lies along K: as runs of evenly spaced terms, with one run for
    each point of the loops `taps`. The windows of neighbouring results may overlap."""

    taps: tuple[Tap, ...]
    run: int

    @property
    def terms_in_each(self) -> list[int]:
        """For each of `taps`, the terms in one of its iterations."""
        lengths = [tap.length for tap in self.taps]
        return [self.run * prod(lengths[index + 1 :]) for index in range(len(lengths))]

    def offset_of_run(self, k: int) -> int:
        pairs = zip(self.taps, self.terms_in_each, strict=True)
        return sum(k // terms % tap.length * tap.stride for tap, terms in pairs)


@dataclass(frozen=True)
class Groups:
    """How panels of int8 are packed for an instruction that takes several terms at once: each row
    of a panel has so many neighbouring terms of one column, and then those of the next. The last
    group of a run is filled up with zeros in front."""

    terms: int
    has_sums: bool = False
    """A panel begins with an i32 for each column: 128 times the sum of its terms."""

    SUM_BYTES: ClassVar = 4

    def padded(self, run: int) -> int:
        return round_up(run, self.terms)

    def column_bytes(self, k: int, run: int) -> int:
        return k // run * self.padded(run) + self.SUM_BYTES * self.has_sums

    @classmethod
    def most_column_bytes(cls, k: int) -> int:
        """Enough for any instruction, so that a header can have one size for all targets."""
        return cls(terms=16).padded(k + cls.SUM_BYTES)


@dataclass(frozen=True)
class Matrix(Access):
    """One of a matmul's pointers. Its strides are those of the batch loops, then M, N and K."""

    is_packable: bool = False
    """It is packed before any call, so the planner may choose its layout."""
    is_shared: bool = False
    """Other calls read it too, so that packing it would store it a second time."""
    has_narrow_range: bool = False
    """It is a constant of int8 without -128, as quantisers make their weights."""
    in_panels: bool = False
    """It is cut into panels as wide as a tile, and each panel's rows follow each other with no
    gap. The stride along N then only leads from panel to panel: see `within_panel`."""
    groups: Groups | None = None
    """Of its panels. Its stride along K then holds only from group to group."""
    window: Window | None = None
    """If it has one, its stride along K holds only within a run."""

    @property
    def batch(self) -> tuple[int, ...]:
        return self.strides[: Axis.M]

    @property
    def m(self) -> int:
        return self.strides[Axis.M]

    @property
    def n(self) -> int:
        return self.strides[Axis.N]

    @property
    def k(self) -> int:
        return self.strides[Axis.K]

    @property
    def is_contiguous_along_n(self) -> bool:
        return self.n == 1 or self.in_panels

    def offset(self, point: Point) -> int:
        start, k = point.m * self.m + point.n * self.n, point.k
        if self.window:
            start, k = start + self.window.offset_of_run(k), k % self.window.run
        return start + k * self.k

    def tap_strides(self, window: Window) -> tuple[int, ...]:
        """How far this factor moves in each loop over the taps of the product's window."""
        if self.window:
            return tuple(tap.stride for tap in window.taps)
        stored = self.groups.padded(window.run) if self.groups else window.run
        return tuple(terms // window.run * stored * self.k for terms in window.terms_in_each)

    def with_strides(self, *, m: int = 0, n: int = 0, k: int = 0) -> Self:
        """Its batch strides stay."""
        return replace(self, strides=(*self.batch, m, n, k))

    def within_panel(self, columns: int) -> Self:
        """As a tile of so many columns sees it."""
        if not self.in_panels:
            return self
        return replace(self, strides=(*self.batch, 0, 1, columns), in_panels=False)

    def transposed(self) -> Self:
        return self.with_strides(m=self.n, n=self.m, k=self.k)


class Addend(NamedTuple):
    scale: float
    matrix: Matrix
    may_be_c: bool
    """Whether it may be the very memory that C overwrites, as with a gemm's beta."""


class Epilogue(NamedTuple):
    """Any elementwise function of the sum, which is its argument 0, and of further tensors."""

    function: ScalarFunction
    inputs: tuple[Matrix, ...] = ()
    """Its other arguments. None overlaps C."""

    @property
    def cannot_raise_exceptions(self) -> bool:
        """Whether it is known never to divide by zero or make a NaN: a lone activation."""
        expr = self.function.expr
        return expr.name in ACTIVATIONS and expr.operands[0].opcode is Opcode.ARGUMENT


@dataclass(frozen=True)
class Matmul:
    """For each point of the batch loops:

        c[m, n] = epilogue(alpha * (sum over k of a[m, k] * b[k, n]) + the scaled addends)

    A convolution is the same, with a `window` on the factor that is its input. In a depthwise one,
    that factor also moves along N: each column has an A of its own.

    The linear part is kept apart from the epilogue, because a plan that takes K in blocks can
    apply it to the first block alone, and then add the other blocks to C.
    """

    batch: Shape
    """The sizes of the loops around the product, from the outermost."""
    m: int
    n: int
    k: int
    a: Matrix
    b: Matrix
    c: Matrix
    accumulator: DType
    """The type of the sums."""
    alpha: float = 1.0
    addends: tuple[Addend, ...] = ()
    epilogue: Epilogue | None = None
    is_transposed: bool = False
    """Whether A is the function's second parameter, and B its first."""
    is_symmetric: bool = False
    """Only the sums with m <= n are computed, and each also stands for the one at (n, m)."""
    sparsity: Sparsity | None = None
    """Of a constant factor whose zeros a plan may skip."""

    @property
    def window(self) -> Window | None:
        return self.a.window or self.b.window

    @property
    def run(self) -> int:
        """So many terms are evenly spaced in both factors."""
        return self.window.run if self.window else self.k

    @property
    def run_count(self) -> int:
        return self.k // self.window.run if self.window else 1

    @property
    def widens(self) -> bool:
        """Whether its factors are int8, and so narrower than its sums."""
        return self.b.dtype is not self.accumulator

    @property
    def has_unsigned_b(self) -> bool:
        """Whether a plan has B packed as u8, in which each element stands for 128 less."""
        return self.b.dtype is DType.U8

    @property
    def is_depthwise(self) -> bool:
        return self.a.n != 0

    @property
    def epilogue_inputs(self) -> tuple[Matrix, ...]:
        return self.epilogue.inputs if self.epilogue else ()

    @property
    def epilogue_operations(self) -> int:
        return len(self.epilogue.function.operations) if self.epilogue else 0

    @property
    def side_inputs(self) -> tuple[Matrix, ...]:
        """What it reads beside the factors: the addends, and then the epilogue's inputs."""
        return (*(addend.matrix for addend in self.addends), *self.epilogue_inputs)

    @property
    def matrices(self) -> tuple[Matrix, ...]:
        return (self.a, self.b, self.c, *self.side_inputs)

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names of the function's pointers: the factors, the other inputs, and the result."""
        a, b, c, *others = (matrix.name for matrix in self.matrices)
        factors = (b, a) if self.is_transposed else (a, b)
        return (*factors, *(name for name in others if name != c), c)

    @property
    def takes_count(self) -> bool:
        return RUNTIME in (*self.batch, self.m, self.n)

    def transposed(self) -> "Matmul":
        """The same computation with M and N changing places, as in (AB)' = B'A'."""
        swapped = replace(
            self, m=self.n, n=self.m, a=self.b, b=self.a, is_transposed=not self.is_transposed
        )
        return swapped._with_each(Matrix.transposed)

    def with_batch_in_rows(self) -> "Matmul":
        """If the innermost batch loop shares B, and its products follow each other in memory as
        further rows would, they are one taller product."""
        if not self.batch or RUNTIME in (self.m, self.batch[-1]) or self.m == 1:
            return self
        if any(matrix.batch[-1] != matrix.m * self.m for matrix in self.matrices):
            return self

        def without_that_loop(matrix: Matrix) -> Matrix:
            return replace(matrix, strides=(*matrix.batch[:-1], *matrix.strides[Axis.M :]))

        taller = replace(self, batch=self.batch[:-1], m=self.m * self.batch[-1])
        return taller._with_each(without_that_loop)

    def with_rows_in_batch(self) -> "Matmul":
        """Each row is a product of its own, and so is finished before the next is begun."""

        def with_that_loop(matrix: Matrix) -> Matrix:
            return replace(matrix, strides=(*matrix.batch, matrix.m, 0, matrix.n, matrix.k))

        return replace(self, batch=(*self.batch, self.m), m=1)._with_each(with_that_loop)

    def _with_each(self, change: Callable[[Matrix], Matrix]) -> "Matmul":
        epilogue = self.epilogue
        if epilogue:
            epilogue = epilogue._replace(inputs=tuple(map(change, epilogue.inputs)))
        return replace(
            self,
            a=change(self.a),
            b=change(self.b),
            c=change(self.c),
            addends=tuple(each._replace(matrix=change(each.matrix)) for each in self.addends),
            epilogue=epilogue,
        )

"""The operation of a reduction, and the totals that it builds up."""

from collections.abc import Iterable, Sequence
from functools import cache, reduce
from itertools import cycle

from llvmlite import ir

from orchestrator.codegen.builder.llvm import call_intrinsic
from orchestrator.codegen.builder.vectors import VectorBuilder, vector_of, width_of
from orchestrator.codegen.expr import evaluate
from orchestrator.dtypes import DType, Kind
from orchestrator.ir.expr import argument
from orchestrator.ir.math.ordering import at_least, at_most, maximum, minimum
from orchestrator.ir.scalar_function import ScalarFunction
from orchestrator.planner.nest_plan import NestPlan


class Reducer:
    def __init__(self, vectors: VectorBuilder, plan: NestPlan) -> None:
        self._vectors, self._nest = vectors, plan.nest
        self._tests_for_nan = plan.tests_for_nan
        self.is_idempotent = plan.nest.reduction in ("min", "max")
        """Whether a term may be taken twice."""

    def identity(self, width: int) -> ir.Value:
        """The total of no terms, in the lanes that the CPU computes for a vector of `width`."""
        dtype, width = self._nest.dtype, self._vectors.computed_width(width)
        lowest, highest = dtype.limits
        match self._nest.reduction:
            case "prod":
                return self._vectors.constant(1, width)
            case "min":
                return self._vectors.constant(highest, width)
            case "max":
                return self._vectors.constant(lowest, width)
        return self._vectors.empty_sum(width)

    def terms_at_once(self, totals: int) -> int:
        """Two terms share a test for NaN, if each total has a register for the first to wait in."""
        has_room = 2 * totals < self._vectors.facts.register_count
        return 2 if self._tests_for_nan and has_room else 1

    def combine(self, total: ir.Value, term: ir.Value) -> ir.Value:
        return self.combine_in_order([total, term])

    def combine_in_order(self, values: Sequence[ir.Value]) -> ir.Value:
        total, *terms = values
        if not self._tests_for_nan or width_of(total) == 1:
            return reduce(lambda x, y: self._apply(x, y, self._tests_for_nan), terms, total)
        # The plain operation keeps a NaN in the total. One test finds any in two terms.
        for first in range(0, len(terms), 2):
            x, *more = terms[first : first + 2]
            y = more[0] if more else x
            has_nan = self._vectors.has_nan(x, y)
            best = self._apply(x, y, keeps_nan=False) if more else x
            total = self._nan_where(has_nan, self._apply(total, best, keeps_nan=False))
        return total

    def combine_as_tree(self, values: Sequence[ir.Value]) -> ir.Value:
        """In any order, with short chains of dependent operations."""
        values, at_once = list(values), 3 if self._tests_for_nan else 2
        while len(values) > 1:
            values = [*values[at_once:], self.combine_in_order(values[:at_once])]
        return values[0]

    def across(self, x: ir.Value) -> ir.Value:
        """The total of a vector of integers. LLVM has better ways than halving one of bytes."""
        if width_of(x) == 1:
            return x
        sign = "s" if self._nest.dtype.kind is Kind.SIGNED else "u"
        reduction = str(self._nest.reduction)
        operation = {"sum": "add", "prod": "mul"}.get(reduction, sign + reduction)
        name = f"llvm.vector.reduce.{operation}.v{width_of(x)}{x.type.element}"
        return call_intrinsic(self._vectors.builder, name, x.type.element, x)

    def without_hadd(self, shuffled: ir.Value) -> ir.Value:
        """Keeps LLVM from making x86's `hadd` of this shuffle, another one and their sum. On Intel
        that instruction is as fast as the three, and on AMD it is slower."""
        vectors = self._vectors
        if not vectors.facts.has_horizontal_add or self._nest.reduction != "sum":
            return shuffled
        floats = vectors.of_type(DType.F32)
        lanes = width_of(shuffled) * vectors.dtype.size // DType.F32.size
        as_floats = vectors.builder.bitcast(shuffled, vector_of(floats.element, lanes))
        return vectors.builder.bitcast(floats.opaque(as_floats), shuffled.type)

    def _apply(self, x: ir.Value, y: ir.Value, keeps_nan: bool) -> ir.Value:
        function = _operation(self._nest.reduction, self._nest.dtype, keeps_nan)
        return evaluate(self._vectors, function, [x, y])

    def _nan_where(self, condition: ir.Value, x: ir.Value) -> ir.Value:
        """A true comparison sets all bits of its lane, and that is a NaN. So this takes an `or`
        where any other NaN would take a blend."""
        builder, width = self._vectors.builder, width_of(x)
        bits = ir.VectorType(ir.IntType(8 * self._nest.dtype.size), width)
        chosen = builder.select(condition, bits([-1] * width), builder.bitcast(x, bits))
        return builder.bitcast(chosen, x.type)


class Totals:
    """Vectors that take terms in turn. In straight code each starts as its first term."""

    def __init__(self, reducer: Reducer, widths: Sequence[int]) -> None:
        self._reducer, self._widths = reducer, widths
        self.values: list[ir.Value | None] = [None] * len(widths)

    def carried(self) -> list[ir.Value]:
        """The list for a loop to carry. A total that has no term yet starts from the identity."""
        for slot, width in enumerate(self._widths):
            if self.values[slot] is None:
                self.values[slot] = self._reducer.identity(width)
        return self.values

    def add(self, terms: Iterable[ir.Value], slots: range | None = None) -> None:
        """Deals the terms out to the totals in `slots`, or to all."""
        slots = range(len(self.values)) if slots is None else slots
        at_once = self._reducer.terms_at_once(len(slots))
        waiting: dict[int, list[ir.Value]] = {slot: [] for slot in slots}
        for slot, term in zip(cycle(slots), terms):
            if self.values[slot] is None:
                self.values[slot] = term
                continue
            waiting[slot].append(term)
            if len(waiting[slot]) == at_once:
                self._take(slot, waiting[slot])
                waiting[slot] = []
        for slot in slots:
            self._take(slot, waiting[slot])

    def _take(self, slot: int, terms: Sequence[ir.Value]) -> None:
        if terms:
            self.values[slot] = self._reducer.combine_in_order([self.values[slot], *terms])

    def started(self, slots: slice) -> list[ir.Value]:
        return [value for value in self.values[slots] if value is not None]


@cache
def _operation(reduction: str, dtype: DType, keeps_nan: bool) -> ScalarFunction:
    """Unless it `keeps_nan`, a minimum or maximum overlooks a NaN in the second argument."""
    total, term = argument(0, dtype), argument(1, dtype)
    smaller, larger = (minimum, maximum) if keeps_nan else (at_most, at_least)
    combined = {
        "sum": total + term,
        "prod": total * term,
        "min": smaller(total, term),
        "max": larger(total, term),
    }
    return ScalarFunction.of(combined[reduction])

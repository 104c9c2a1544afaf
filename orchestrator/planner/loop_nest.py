"""Chooses how a loop nest is vectorised and unrolled."""

from dataclasses import dataclass, replace

from orchestrator.ir.expr import Formula, Primitive, cost, nodes
from orchestrator.ir.loop_nest import Loop, Nest
from orchestrator.options import Options
from orchestrator.planner.matmul import vector_width
from orchestrator.planner.plan import Style, plan_key
from orchestrator.planner.tiles import power_of_two_above, power_of_two_below
from orchestrator.target.model import VectorFacts

_SHORT_ROW = 4
"""Up to this length, shuffling several rows into place beats a horizontal step for each."""
_OPERATIONS_IN_A_LOOP = 24
_INDEPENDENT_TOTALS = 4
"""They hide the latency of an addition."""
_MOST_SIDE_BY_SIDE = 4
_PASSING_REGISTERS = 3
"""For a step's constants and its comparison."""
_OPERATIONS_IN_A_BLOCK = 96


@dataclass(frozen=True)
class NestPlan:
    nest: Nest
    style: Style
    across: int | None
    """Which loop the lanes of a vector lie along."""
    width: int
    min_width: int | None
    vectors: int = 1
    """In one turn of that loop."""
    split: int = 1
    """Sets of totals that take the terms in turn, where the lanes are results."""
    together: int = 1
    """Vectors that go through the formula side by side."""
    down: int | None = None
    """A second loop, of which `rows` turns make one block that is transposed in registers: the
    totals of short rows, or an input that is contiguous along this loop."""
    rows: int = 1

    @property
    def parameters(self) -> tuple[str, ...]:
        inputs = len(self.nest.loops[0].strides) - 1
        return (*(f"x{position}" for position in range(inputs)), "y")

    @property
    def is_horizontal(self) -> bool:
        """The lanes hold terms of one result."""
        return self.across is not None and self.nest.loops[self.across].reduces

    @property
    def strategy(self) -> str:
        return "scalar" if self.width == 1 else "horizontal" if self.is_horizontal else "vertical"

    @property
    def tile(self) -> str:
        return f"{self.split * self.rows}x{self.vectors * self.width}"

    @property
    def preferred_alignment(self) -> int:
        return self.width * self.nest.dtype.size

    @property
    def cache_key(self) -> str:
        shape = "x".join(str(loop.size) for loop in self.nest.loops)
        return plan_key(self, self.nest.fn or "map", self.nest.dtype.name, shape)


def plan_nest(nest: Nest, options: Options, facts: VectorFacts) -> NestPlan:
    style, least = Style.of(options), options.min_vectorization_width
    width = 1 if nest.fn and style.small else vector_width(nest.dtype, options, facts)
    across = _choose_across(nest, width, keeps_order=options.bit_exact or width == 1)
    if across is None:
        return NestPlan(nest, style, None, 1, None)
    loop = nest.loops[across]
    fit = power_of_two_below if loop.reduces or style.small else power_of_two_above
    least = least and min(least, width)
    width = max(min(width, fit(loop.size)), least or 1)
    plan = NestPlan(nest, style, across, width, least)
    if style.small:
        return plan
    if any(abs(stride) > 1 for stride in loop.strides):
        return _transposing(plan, loop, facts)
    return _with_short_rows_joined(_unrolled(plan, loop, facts), loop, facts)


def side_by_side(formula: Formula, registers: int) -> int:
    """How many vectors can go through a formula at once."""
    fitting = (registers - _PASSING_REGISTERS) // _most_values(formula)
    return max(1, min(fitting, _MOST_SIDE_BY_SIDE))


def _most_values(formula: Formula) -> int:
    """That are needed at one time, without the constants."""
    steps = [node for node in nodes(formula) if node.primitive is not Primitive.CONSTANT]
    last_user = {operand: node for node in steps for operand in node.operands}
    live = {node for node in steps if not node.operands}
    most = len(live)
    for node in steps:
        live = {each for each in live if last_user.get(each) is not node} | {node}
        most = max(most, len(live))
    return most


def _choose_across(nest: Nest, width: int, keeps_order: bool) -> int | None:
    """Along a kept loop each lane takes its terms one by one, whatever the width."""
    last = len(nest.loops) - 1
    kept = [index for index, loop in enumerate(nest.loops) if not loop.reduces]
    if keeps_order or (kept and nest.loops[last].size <= min(_SHORT_ROW, width - 1)):
        return kept[-1] if kept else None
    return last


def _unrolled(plan: NestPlan, loop: Loop, facts: VectorFacts) -> NestPlan:
    nest = plan.nest
    most = power_of_two_below(max(1, _OPERATIONS_IN_A_LOOP // (cost(nest.formula) + 1)))
    if not nest.fn or plan.is_horizontal:
        totals = _INDEPENDENT_TOTALS * plan.is_horizontal
        together = side_by_side(nest.formula, facts.register_count - totals)
        together = 1 if nest.dtype in facts.emulated_types else power_of_two_below(together)
        vectors = min(max(most, together), _INDEPENDENT_TOTALS, max(1, loop.size // plan.width))
        return replace(plan, vectors=vectors, together=min(together, vectors))
    factor = facts.vectorization_factor_bytes // (plan.width * nest.dtype.size)
    vectors = max(1, min(most, factor, facts.register_count // 2, -(-loop.size // plan.width)))
    split = max(1, min(most, _INDEPENDENT_TOTALS) // vectors) if plan.style.fuses else 1
    return replace(plan, vectors=vectors, split=split)


def _with_short_rows_joined(plan: NestPlan, loop: Loop, facts: VectorFacts) -> NestPlan:
    """Combining the lanes of one total takes as many steps as those of several."""
    loops = plan.nest.loops
    kept = [index for index, each in enumerate(loops) if not each.reduces]
    if not plan.is_horizontal or not kept or loops[kept[-1]].strides[-1] != 1:
        return plan
    vectors = loop.size // plan.width + (loop.size % plan.width).bit_count()
    affordable = _OPERATIONS_IN_A_BLOCK // (vectors * (cost(plan.nest.formula) + 2))
    rows = min(affordable, plan.width, facts.register_count // 4, loops[kept[-1]].size)
    return replace(plan, down=kept[-1], rows=power_of_two_below(rows)) if rows > 1 else plan


def _transposing(plan: NestPlan, loop: Loop, facts: VectorFacts) -> NestPlan:
    """Square blocks, where one input would otherwise be gathered lane by lane."""
    nest = plan.nest
    first, *others = (position for position, step in enumerate(loop.strides) if abs(step) > 1)
    down = next((i for i, each in enumerate(nest.loops) if each.strides[first] == 1), None)
    if nest.fn or others or down is None or loop.strides[-1] != 1:
        return plan
    spare = facts.register_count - _PASSING_REGISTERS - _most_values(nest.formula)
    affordable = 4 * _OPERATIONS_IN_A_BLOCK // (cost(nest.formula) + 1)
    side = min(plan.width, loop.size, nest.loops[down].size, spare, affordable)
    if side < max(2, min(plan.width, _SHORT_ROW), plan.min_width or 1):
        return plan
    return replace(plan, width=power_of_two_below(side), down=down, rows=power_of_two_below(side))

"""The cost model for int8 on a Cortex-M, where a tile takes about a cycle for each instruction.

So few registers hold the pointers of an epilogue only on the stack, which makes each tile and each
loop cost more than `cost.py` allows for. And flash is scarce, so longer code has to pay its way.
"""

from math import prod

from orchestrator.ir.matmul import Matmul
from orchestrator.ir.sizes import typical
from orchestrator.planner.tiles.base import Tile
from orchestrator.target.model import CpuFacts

_FOR_EACH_POINTER = 2
"""In each tile, to fetch it and perhaps to move it on."""
_ROOM_FOR_A_COUNTER = 8
_INSTRUCTIONS_WORTH_ONE_PERCENT = 50
"""So much more code is taken for a call that is a hundredth shorter."""


def applies(matmul: Matmul, facts: CpuFacts) -> bool:
    return matmul.widens and facts.spills_outer_pointers


def tile_instructions(tile: Tile, matmul: Matmul, facts: CpuFacts) -> float:
    run = tile.run(matmul)
    runs = matmul.run_count if run < matmul.k else 1
    iterations = runs * tile.k_loop(run).iterations + (runs if runs > 1 else 0)
    # Two pointers move, and a counter, which is on the stack if the sums need its register.
    for_a_loop = 7 if facts.inner_loop_registers < _ROOM_FOR_A_COUNTER else 4
    steps = tile.step_count(matmul) * _step(tile, matmul, facts)
    return steps + for_a_loop * iterations + _finish(tile, matmul, facts)


def code_price(tile: Tile, matmul: Matmul, facts: CpuFacts) -> float:
    """The executed instructions that its code is worth."""
    steps = tile.steps_in_code(matmul)
    code = steps * _step(tile, matmul, facts) + _finish(tile, matmul, facts)
    tiles = prod(map(typical, (*matmul.batch, matmul.m, matmul.n))) / (tile.rows * tile.columns)
    call = tiles * min(tile_instructions(tile, matmul, facts), _at_best(tile, matmul, facts))
    return code / _INSTRUCTIONS_WORTH_ONE_PERCENT * call / 100


def row_sum_instructions(matmul: Matmul) -> float:
    """For an unsigned B: two to load each element of a row of A, one to add it, and the loops."""
    return 3.5 * matmul.k + 6 * matmul.run_count + _FOR_EACH_POINTER * len(matmul.matrices)


def _at_best(tile: Tile, matmul: Matmul, facts: CpuFacts) -> float:
    """A slow tile at an edge must not make the whole call seem slow."""
    return 2 * tile.step_count(matmul) * tile.multiply_work(matmul, facts).arithmetic


def _step(tile: Tile, matmul: Matmul, facts: CpuFacts) -> float:
    operands = tile.a_work(matmul, facts)
    if not tile.keeps_b:
        operands += tile.b_work(matmul, facts)
    if tile.step_terms > 1:
        return tile.multiply_work(matmul, facts).arithmetic + operands.instructions
    if not facts.has_integer_multiply_add:
        # A signed byte takes two instructions to load, and a factor that is used again a copy.
        loads = operands.loads
        copies = max(0, tile.accumulators + 1 - loads)
        return 2 * (tile.accumulators + loads) + copies - tile.b_vectors * matmul.has_unsigned_b
    # Helium's multiply-add takes one factor from an integer register.
    is_two = matmul.is_depthwise and not tile.has_scalars
    return tile.accumulators * (1 + is_two) + operands.instructions


def _finish(tile: Tile, matmul: Matmul, facts: CpuFacts) -> float:
    """An input that is the same for all rows is loaded once."""
    like_c = (matmul.c, *matmul.side_inputs)
    moved = sum(
        tile.c_work(each, facts).instructions / (1 if each.m else tile.rows) for each in like_c
    )
    cleared = tile.accumulators * (2 * tile.k_split - 1)
    summed = tile.lane_sum_work(matmul, facts).instructions
    epilogue = tile.result_vectors * matmul.epilogue_operations
    pointers = _FOR_EACH_POINTER * len(matmul.matrices)
    if tile.rows == matmul.m:
        pointers *= 2  # It is a whole strip, after which all of them move.
    corrected = tile.accumulators * matmul.has_unsigned_b
    return moved + cleared + summed + corrected + epilogue + pointers

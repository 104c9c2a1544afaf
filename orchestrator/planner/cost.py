"""The cost model: the cycles that a tile takes while its operands are in the L1 cache.

traffic.py adds what is lost where they are not. The estimates only have to rank the plans for one
shape, and the weights without a name were fitted to timings of that ranking.
"""

from math import ceil

from orchestrator.ir.matmul import Matmul
from orchestrator.planner import instruction_count
from orchestrator.planner.tiles.base import Tile
from orchestrator.planner.work import Work
from orchestrator.target.model import CpuFacts

_TILE_OVERHEAD_CYCLES = 1.0
_RUN_OVERHEAD_CYCLES = 1.0
_PACKING_OVERHEAD_CYCLES = 20


def tile_cycles(tile: Tile, matmul: Matmul, facts: CpuFacts) -> float:
    """For one tile, through all of K and to its stores."""
    if instruction_count.applies(matmul, facts):
        return instruction_count.tile_instructions(tile, matmul, facts)
    core, steps = facts.core, tile.step_count(matmul)
    finish = _finishing_work(tile, matmul, facts)
    whole = _step_work(tile, matmul, facts) * steps + finish

    # A short tile overlaps with the next one. A long one fills the core's window by itself, and
    # must wait for its own chain of multiply-adds, and then for its own stores.
    on_its_own = min(1.0, whole.instructions / core.reorder_window)
    latency_bound = core.multiply_add_latency * ceil(steps / tile.k_split) * on_its_own
    throughput_bound = whole.cycles(core)
    waiting = 0.5 * on_its_own * finish.cycles(core)
    queued_stores = core.store_queue_bytes // (tile.width * matmul.c.dtype.size)
    burst = min(finish.stores, tile.accumulators)
    waiting += core.store_stall_cycles * max(0, burst - queued_stores)
    if core.load_stall_cycles:
        waiting += core.load_stall_cycles * steps * _groups_of_loads(tile, matmul, facts)
        waiting += core.loop_cycles * tile.k_loop(tile.run(matmul)).iterations
    if tile.run(matmul) < matmul.k:
        waiting += _RUN_OVERHEAD_CYCLES * matmul.run_count

    # An epilogue takes as long for a half-empty vector as for a full one.
    epilogue = Work(arithmetic=tile.result_vectors * matmul.epilogue_operations).cycles(core)

    slower, faster = max(throughput_bound, latency_bound), min(throughput_bound, latency_bound)
    return slower + 0.1 * faster + waiting + epilogue + _TILE_OVERHEAD_CYCLES


def fetch_cycles(tile: Tile, matmul: Matmul, facts: CpuFacts) -> float:
    """To fetch the tile's code, once in a call."""
    if instruction_count.applies(matmul, facts):
        return instruction_count.code_price(tile, matmul, facts)
    if not facts.core.fetch_cycles_per_instruction:
        return 0
    steps = tile.steps_in_code(matmul)
    code = _step_work(tile, matmul, facts) * steps + _finishing_work(tile, matmul, facts)
    return facts.core.fetch_cycles_per_instruction * code.instructions


def kept_b_cycles(tile: Tile, matmul: Matmul, facts: CpuFacts) -> float:
    """To load, once for a strip, the B that the tile keeps in registers."""
    work = _with_shuffle_cost(tile.b_work(matmul, facts), facts)
    return (work * tile.step_count(matmul)).cycles(facts.core)


def packing_cycles(matmul: Matmul, columns: int, depth: int, width: int, facts: CpuFacts) -> float:
    """To copy one panel of B."""
    vectors = depth * ceil(columns / width)
    if matmul.widens and matmul.b.n != 1:
        vectors, width = depth * columns, 1
    transposing_rounds = 0 if matmul.b.n == 1 else width.bit_length() - 1
    work = Work(loads=vectors, shuffles=vectors * transposing_rounds, stores=1.5 * vectors)
    return _PACKING_OVERHEAD_CYCLES + work.cycles(facts.core)


def _groups_of_loads(tile: Tile, matmul: Matmul, facts: CpuFacts) -> float:
    """In one step. Where each load comes just before its use, about every other starts a group."""
    if tile.loads_ahead:
        return 1 / tile.loads_ahead
    return max(1, _step_work(tile, matmul, facts).loads / 2)


def _step_work(tile: Tile, matmul: Matmul, facts: CpuFacts) -> Work:
    work = tile.multiply_work(matmul, facts) + tile.a_work(matmul, facts)
    if not tile.keeps_b:
        work += tile.b_work(matmul, facts)
    return _with_shuffle_cost(work, facts)


def _finishing_work(tile: Tile, matmul: Matmul, facts: CpuFacts) -> Work:
    """From the accumulators to C, but for the epilogue's own arithmetic."""
    work = Work(arithmetic=tile.accumulators * (tile.k_split - 1))
    work += tile.lane_sum_work(matmul, facts)
    c_work = tile.c_work(matmul.c, facts)
    work += (c_work + Work(arithmetic=tile.result_vectors)) * len(matmul.side_inputs)
    return _with_shuffle_cost(work + Work(stores=c_work.loads, shuffles=c_work.shuffles), facts)


def _with_shuffle_cost(work: Work, facts: CpuFacts) -> Work:
    return Work(work.arithmetic, work.loads, work.shuffles * facts.shuffle_cost, work.stores)

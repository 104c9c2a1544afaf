"""Takes the sparsity off the products for which it would do harm.

A product that knows its zeros is a function of its own, even where the planner then keeps it dense.
So it shares no code with layers of the same shape, and cannot be rerolled with them.
"""

from collections import Counter
from dataclasses import replace

from orchestrator.ir.matmul import Matmul
from orchestrator.program.schedule import Call, Schedule, calls_of, with_each_call

_MANY_LAYERS = 4
_MOST_FILL_OF_A_LAYER = 1 / 3
"""Among many that are alike, a fuller one would gain too little for the code that it takes."""


def limit_sparsity(schedule: Schedule) -> Schedule:
    options, calls = schedule.program.options, list(calls_of(schedule.body))
    products = {each.computation for each in calls if isinstance(each.computation, Matmul)}
    alike = Counter(replace(each, sparsity=None) for each in products)
    stored_whole = {
        address.buffer
        for call in calls
        for position, address in enumerate(call.arguments)
        if position != _sparse_position(call)
    }

    def limited(call: Call) -> Call:
        work, position = call.computation, _sparse_position(call)
        if position is None or not isinstance(work, Matmul) or not work.sparsity:
            return call
        dense = replace(work, sparsity=None)
        fill = work.sparsity.term_count / (len(work.sparsity.lines) * work.k)
        stays_dense = (
            options.bit_exact  # It skips no zero, so the layers may as well share their code.
            or (alike[dense] >= _MANY_LAYERS and fill > _MOST_FILL_OF_A_LAYER)
            or (options.optimize_for_size and call.arguments[position].buffer in stored_whole)
        )
        return replace(call, computation=dense) if stays_dense else call

    return replace(schedule, body=with_each_call(schedule.body, limited))


def _sparse_position(call: Call) -> int | None:
    work = call.computation
    if isinstance(work, Matmul) and work.sparsity:
        return work.parameters.index(work.sparsity.factor)
    return None

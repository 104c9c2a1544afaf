"""Poolings and reductions that add up the elements of a quantised tensor."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from orchestrator.program.importers.onnx.quantized.grids import Quantized
from orchestrator.program.importers.onnx.quantized.sums import Term
from orchestrator.program.importers.onnx.translations.reductions import reduction_keys
from orchestrator.program.importers.onnx.translations.view import NodeView
from orchestrator.program.importers.onnx.translations.windowed import pool_keys
from orchestrator.program.ops.windowed.pooling import AveragePool


def _average_pool(node: NodeView, x: Quantized) -> Term:
    keys = pool_keys(node, ["ceil_mode"])
    sums = node.step("sum_pool", x.levels, zero_point=int(x.grid.zero_point), **keys)
    pool = AveragePool.model_validate(pool_keys(node, ["ceil_mode", "count_include_pad"]))
    counts = pool.counts(node.shape(x.levels))
    return Term(sums, np.zeros((), int), x.grid.scale / counts, x.grid.reach * counts)


def _reduce(node: NodeView, x: Quantized, is_mean: bool, is_global: bool = False) -> Term:
    shape = node.shape(x.levels)
    places = {"axes": list(range(2, len(shape))), "keepdims": True}
    keys = places if is_global else reduction_keys(node)
    sums = node.step("reduce", node.cast(x.levels, np.int32), fn="sum", **keys)
    count = math.prod(shape) // math.prod(node.shape(sums))
    scale = x.grid.scale / count if is_mean else x.grid.scale
    return Term(sums, x.grid.zero_point * count, scale, x.grid.reach * count)


AVERAGES: dict[str, Callable[[NodeView, Quantized], Term]] = {
    "AveragePool": _average_pool,
    "GlobalAveragePool": partial(_reduce, is_mean=True, is_global=True),
    "ReduceMean": partial(_reduce, is_mean=True),
    "ReduceSum": partial(_reduce, is_mean=False),
}
"""Each takes a tensor with one scale and zero point."""

"""Every op that a step may name. Each is one class, which says all there is to say about it."""

from orchestrator.program.ops import (
    activations,
    arithmetic,
    comparisons,
    conversions,
    einsum,
    functions,
    indexing,
    layout,
    matmul,
    normalization,
    padding,
    recurrent,
    reductions,
)
from orchestrator.program.ops.base import Op
from orchestrator.program.ops.linalg import solves
from orchestrator.program.ops.quantized import scaling, sums
from orchestrator.program.ops.windowed import convolution, pooling, resize, transposed

_FAMILIES = (
    *(matmul, einsum, solves, convolution, transposed, pooling, resize, recurrent, sums),
    *(arithmetic, functions, activations, comparisons, conversions, scaling),
    *(reductions, normalization, layout, padding, indexing),
)
OPS: dict[str, type[Op]] = {op.name: op for family in _FAMILIES for op in family.OPS}

"""Every op that a step may name. Each is one class, which says all there is to say about it."""

from orchestrator.program.ops import activations, arithmetic, layout, matmul, power, reductions
from orchestrator.program.ops.base import Op

OPS: dict[str, type[Op]] = {
    op.name: op
    for family in (matmul, arithmetic, power, activations, reductions, layout)
    for op in family.OPS
}

"""Finds the solves whose matrix cannot be what they assume, whatever the inputs."""

from collections.abc import Iterator

import numpy as np

from orchestrator.fields import Mistake
from orchestrator.ir.linalg import Method
from orchestrator.program.graph import Graph, Tensor
from orchestrator.program.ops.linalg.numeric import part_that_counts
from orchestrator.program.ops.linalg.solves import Cholesky, LinearSystem
from orchestrator.program.passes.factoring import factor
from orchestrator.program.reference.evaluation import evaluate
from orchestrator.reference.kernels import Array


def find_bad_matrices(graph: Graph) -> Iterator[tuple[str, Mistake]]:
    """Each with the name of its step."""
    varying, steps = graph.varying_names(), graph.live_steps()
    factors = {step.name for step in steps if isinstance(step.op, Cholesky)}
    for step in steps:
        if not isinstance(op := step.op, LinearSystem):
            continue
        name = str(step.args[0])
        try:
            if name in factors and op.structure == "upper":
                message = f"expected an upper triangle, but {name} is a cholesky, which is lower"
                raise Mistake(message, "transpose it, or write assume: lower")
            if name not in varying:
                _check_constant(op, name, evaluate(graph, {}, [name], is_wide=False)[name])
        except Mistake as mistake:
            yield step.name, mistake


def _check_constant(op: LinearSystem, name: str, matrix: Array) -> None:
    dtype = Tensor.of(matrix).dtype
    if op.method:
        with np.errstate(all="ignore"):
            is_sound = np.isfinite(factor(op.method, matrix, dtype)).all()
    else:
        is_sound = np.diagonal(matrix, 0, -2, -1).all()
    if not is_sound:
        wanted = "positive definite" if op.method is Method.CHOLESKY else "nonsingular"
        message = (
            f"expected a {wanted} matrix for {op}, but {name} is not, as far as {dtype} can tell"
        )
        raise Mistake(message, "correct it; if it is only ill-conditioned or out of range, use f64")
    beside = np.where(np.eye(matrix.shape[-1], dtype=bool), 0, matrix)
    if beside.any() and not part_that_counts(beside, op.structure).any():
        own = "upper" if op.structure == "upper" else "lower"
        message = f"expected elements in the {own} triangle of {name}, but all are in the other one"
        raise Mistake(message, "transpose it, or change assume")

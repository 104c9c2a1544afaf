"""Each op's gradient against a central difference. `passed` relies on them to say which weights
were checked."""

import numpy as np

from orchestrator.program.ops import OPS
from orchestrator.program.ops.base import Op, summed_to
from orchestrator.program.reference.evaluation import args_of, evaluate, widened
from tests.program.random_graphs import (
    JUMPS,
    LINEAR_SYSTEMS,
    QUANTIZED,
    random_convolutions,
    random_program,
)
from tests.support import describe_programs

STEP = 1e-6


def steps_with_values(folder):
    programs = {f"p{i}": random_program(i) for i in range(200)}
    programs |= {f"c{i}": random_convolutions(i) for i in range(30)}
    random = np.random.default_rng(0)
    for graph in (
        each.graph for each in describe_programs(folder, "x86_64-avx2", programs).programs
    ):
        inputs = {
            n: random.uniform(0.5, 2, t.shape).astype(t.dtype.numpy_name)
            for n, t in graph.inputs.items()
        }
        values = evaluate(graph, inputs, graph.tensors)
        for step in graph.steps:
            # Fresh numbers, so that no two are equal and none lies on a kink or a pole.
            args = map(widened, args_of(graph, step, values))
            ends = (-0.9, 0.9) if step.op.name in ("tan", "asin", "acos") else (0.5, 2)
            args = [random.uniform(*ends, a.shape) if a.dtype.kind == "f" else a for a in args]
            if step.op.name in LINEAR_SYSTEMS:
                args[0] += 2 * (size := args[0].shape[-1]) * np.eye(size)
            yield step.op, args


@np.errstate(all="ignore")
def test_every_gradient(tmp_path):
    random, met = np.random.default_rng(0), set()
    for op, args in steps_with_values(tmp_path):
        result = op.evaluate(args)
        for position, arg in enumerate(args):
            if not arg.dtype.kind == result.dtype.kind == "f":
                continue
            upstream, direction = random.normal(size=result.shape), random.normal(size=arg.shape)
            if (gradient := op.gradient(position, args, result, upstream)) is None:
                continue
            ends = (
                op.evaluate([*args[:position], arg + side * direction, *args[position + 1 :]])
                for side in (STEP, -STEP)
            )
            terms = upstream * np.subtract(*ends) / (2 * STEP)
            found = (summed_to(arg.shape, gradient) * direction).sum()
            assert abs(found - terms.sum()) <= 1e-4 * np.abs(terms).sum() + 1e-6, (op, position)
            met.add(op.name)
    with_gradient = {name for name, op in OPS.items() if op.gradient is not Op.gradient}
    assert met >= with_gradient - {*JUMPS, *QUANTIZED}

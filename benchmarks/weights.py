"""How small an error in one weight the verifier notices: `python -m benchmarks.weights`.

The inputs and the tolerances are the verifier's. numpy stands in for the changed program.
"""

import argparse
from dataclasses import replace

import numpy as np

from orchestrator.dtypes import DType
from orchestrator.program.graph import Graph, Step, Tensor
from orchestrator.program.ops import OPS
from orchestrator.program.reference.expectations import expectations
from orchestrator.program.reference.slabs import slabs_of
from orchestrator.program.trial_data import TrialData
from orchestrator.reference.kernels import Array
from orchestrator.verify.inputs.program import choose_inputs

FACTORS = (0.0, 1.1, 1.01)


def network(layers: int, width: int, random: np.random.Generator) -> Graph:
    constants, steps, last = {}, [], "x"
    for i in range(layers):
        constants[f"w{i}"] = random.normal(0, (2 / width) ** 0.5, (width, width)).astype("f4")
        constants[f"b{i}"] = random.normal(0, 0.1, width).astype("f4")
        for op, *others in (("matmul", f"w{i}"), ("add", f"b{i}"), ("relu",)):
            steps.append(Step(f"{op}{i}", OPS[op](), (last, *others)))
            last = steps[-1].name
    row = Tensor(DType.F32, (1, width))
    tensors = {name: Tensor(DType.F32, array.shape) for name, array in constants.items()}
    tensors |= dict.fromkeys(["x", *(step.name for step in steps)], row)
    return Graph({"x": row}, constants, tuple(steps), (last,), tensors)


def evaluate(graph: Graph, rows: Array) -> Array:
    values = {"x": rows, **graph.constants}
    for step in graph.steps:
        values[step.name] = step.op.evaluate([values[name] for name in step.names])
    return values[graph.outputs[0]]


def study(layers: int, width: int, samples: int) -> None:
    random = np.random.default_rng(0)
    graph = network(layers, width, random)
    # fast_math leaves out the inputs with NaN or infinity, which would not reveal a wrong weight.
    choice = choose_inputs(graph, slabs_of(graph), TrialData(), "net", fast_math=True)
    inputs = [each.draw.inputs() for each in choice.chosen]
    final = [list(expectations(graph, each))[-1][graph.outputs[0]] for each in inputs]
    value, tolerance = (np.concatenate(each) for each in zip(*final, strict=True))
    rows = np.concatenate([each["x"] for each in inputs])
    right = evaluate(graph, rows)
    for factor in FACTORS:
        affects = caught = 0
        for _ in range(samples):
            name = f"w{random.integers(layers)}"
            changed = graph.constants[name].copy()
            changed.flat[random.integers(changed.size)] *= factor
            wrong = evaluate(replace(graph, constants=graph.constants | {name: changed}), rows)
            affects += (wrong != right).any()
            caught += (np.abs(wrong - value) > tolerance).any()
        print(f"weight times {factor}: of {samples}, {affects} change an output, {caught} caught")
    share = np.abs(right - value)[tolerance > 0] / tolerance[tolerance > 0]
    print(f"{len(inputs)} inputs; numpy's float32 uses at most {share.max():.1%} of the tolerance")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.weights", description=__doc__)
    parser.add_argument("--layers", type=int, default=9, help="default: 9")
    parser.add_argument("--width", type=int, default=640, help="of each layer; default: 640")
    parser.add_argument("--samples", type=int, default=200, help="weights to change; default: 200")
    given = parser.parse_args()
    if min(given.layers, given.width, given.samples) < 1:
        parser.error("each number must be at least 1")
    study(given.layers, given.width, given.samples)


if __name__ == "__main__":
    main()

"""Lowers a graph's steps to primitives, folds what is constant, and drops what is unused.

Folding happens step by step, so that an op sees which of its args are constant.
"""

from orchestrator.program import primitives
from orchestrator.program.graph import Graph
from orchestrator.program.passes.rewriting import Lowered, Rewriter
from orchestrator.program.primitives import Constant, Input, Scan, Value


def lower_graph(graph: Graph) -> Lowered:
    inputs: list[Value] = [
        Input(t.dtype.in_memory, t.shape, (), name) for name, t in graph.inputs.items()
    ]
    by_name = dict(zip(graph.inputs, inputs, strict=True))
    for name, array in graph.constants.items():
        by_name[name] = primitives.constant(array, graph.tensors[name].dtype, name)
    rewriter, indices = Rewriter(), {step.name: index for index, step in enumerate(graph.steps)}
    for step in graph.live_steps():
        args = [
            by_name[arg]
            if isinstance(arg, str)
            else primitives.constant(arg, tensor.dtype, str(arg))
            for arg, tensor in zip(step.args, graph.arg_tensors(step), strict=True)
        ]
        by_name[step.name] = rewriter.finish(step.op.lower(args), indices[step.name], step.name)
    return rewriter.lowered(inputs, [by_name[name] for name in graph.outputs])


def lower_step(scan: Scan, index: int | None) -> Lowered:
    """One step of a recurrence, with an input for each operand. What all steps read whole is used
    as it is if that is constant, so that a product can pack it."""
    first_whole = 1 + scan.sequence_count
    inputs: list[Value] = []
    for position, each in enumerate(scan.operands):
        if position >= first_whole and isinstance(each, Constant):
            inputs.append(each)
        else:
            shape = each.shape[1:] if 0 < position < first_whole else each.shape
            inputs.append(Input(each.dtype, shape, (), f"operand {position}"))
    rewriter = Rewriter()
    return rewriter.lowered(
        inputs, [rewriter.finish(scan.step(*inputs), index, "recurrent weights")]
    )

"""Lowers a graph's steps to primitives, folds what is constant, and drops what is unused.

Folding happens step by step, so that an op sees which of its args are constant.
"""

from dataclasses import replace
from functools import partial

from orchestrator.ir.expr import Expr
from orchestrator.ir.math.conversion import cast
from orchestrator.ir.math.decay import least_state, zero_where_below
from orchestrator.program import primitives
from orchestrator.program.graph import Graph
from orchestrator.program.passes.rewriting import Assignment, Lowered, Rewriter, rewrite
from orchestrator.program.primitives import Constant, Input, Scan, Value
from orchestrator.program.stream.lowering import FrameLowering, without_gather


def lower_graph(graph: Graph) -> Lowered:
    inputs: list[Value] = [
        Input(t.dtype.in_memory, graph.in_one_frame(name).shape, (), name)
        for name, t in graph.inputs.items()
    ]
    by_name = dict(zip(graph.inputs, inputs, strict=True))
    for name, array in graph.constants.items():
        by_name[name] = primitives.constant(array, graph.tensors[name].dtype, name)
    rewriter, indices = Rewriter(), {step.name: index for index, step in enumerate(graph.steps)}
    flat = None
    if graph.trained:
        flat = Input(graph.flat_weights.dtype, graph.flat_weights.shape, (), "flat")
        for name, part in _trained_constants(graph, flat).items():
            by_name[name] = rewriter.finish(part, None, name)
    frames = FrameLowering(graph) if graph.time_axes else None
    for step in graph.live_steps():
        args = [
            by_name[arg]
            if isinstance(arg, str)
            else primitives.constant(arg, tensor.dtype, str(arg))
            for arg, tensor in zip(step.args, graph.arg_tensors(step), strict=True)
        ]
        result = frames.lower(step, args) if frames else step.op.lower(args)
        by_name[step.name] = rewriter.finish(result, indices[step.name], step.name)

    outputs, assignments = [by_name[name] for name in graph.results], []
    for name, state in graph.state.items():
        kept = primitives.elementwise(_cut_off, by_name[state.next])
        outputs.append(rewriter.finish(kept, indices.get(state.next), name))
    for name, state in graph.state.items():
        assignments.append(Assignment(by_name[name]))
        if isinstance(state.initial, str):
            outputs.append(by_name[state.initial])
        else:
            outputs.append(primitives.constant(state.initial, graph.inputs[name].dtype, name))
    for assignment, value, step in frames.assignments if frames else ():
        assignments.append(assignment)
        outputs.append(rewriter.finish(value, indices[step.name], step.name))
    lowered = replace(rewriter.lowered(inputs, outputs), assignments=tuple(assignments), flat=flat)
    return rewrite(lowered, without_gather) if frames else lowered


def _cut_off(x: Expr) -> Expr:
    return zero_where_below(least_state(x.dtype), x, x) if x.dtype.is_float else x


def _trained_constants(graph: Graph, flat: Value) -> dict[str, Value]:
    parts = {}
    for name, start in graph.flat_starts.items():
        tensor = graph.tensors[name]
        part = primitives.reshape(primitives.slice_axis(flat, 0, start, tensor.count), tensor.shape)
        if tensor.dtype is not flat.dtype:
            part = primitives.elementwise(partial(cast, dtype=tensor.dtype), part)
        parts[name] = part
    return parts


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

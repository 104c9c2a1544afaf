"""A stream carries the state of its recurrences by itself. Many exports have that state as inputs
and outputs, which a recipe lists under `state`. This takes those out of the graph."""

from dataclasses import replace

import numpy as np

from orchestrator.fields import Mistake
from orchestrator.program.graph import Graph, Step
from orchestrator.program.ops.recurrent import FIRST_STATES, Recurrent
from orchestrator.program.stream.timing import FIX_THE_LENGTH
from orchestrator.reference.kernels import Array


def without_carried_state(graph: Graph) -> tuple[Graph, list[str]]:
    """Each state becomes a constant with its initial value. Also returns the recurrent steps that
    they belonged to. Raises a Mistake for any other kind of state."""
    if not graph.state:
        return graph, []
    carriers = _carriers(graph)
    if trained := [name for name, state in graph.state.items() if state.initial in graph.trained]:
        message = f"expected a fixed initial value for {trained[0]!r}, as it is carried by a stream"
        raise Mistake(message, "give the constant to the recurrent step itself", "state")
    fixed = graph.initial_state()
    model, results = graph.model, graph.results
    if model:
        outputs = (own for own, n in zip(model.outputs, graph.outputs, strict=True) if n in results)
        model = replace(model, outputs=tuple(outputs), constants={**model.constants, **fixed})
    inputs = {name: graph.inputs[name] for name in graph.arguments}
    constants, kept = {**graph.constants, **fixed}, tuple(results)
    graph = replace(graph, inputs=inputs, constants=constants, outputs=kept, model=model, state={})
    return graph, carriers


def _carriers(graph: Graph) -> list[str]:
    """Numbers the elements of all states, and follows the numbers through the steps that only
    move them: into a recurrence, out of its last frame, and back to their own places."""
    numbers: dict[str, Array] = {}
    for name in graph.state:
        tensor, start = graph.inputs[name], 1 + sum(each.size for each in numbers.values())
        numbers[name] = np.arange(start, start + tensor.count, dtype=np.int32).reshape(tensor.shape)
    first_states, carriers = {name: name for name in graph.state}, []
    to_next = graph.names_for(each.next for each in graph.state.values())
    for step in graph.live_steps():
        is_recurrent = isinstance(step.op, Recurrent)
        is_move = step.op.only_moves and all(arg in numbers for arg in step.args)
        allowed = step.args[FIRST_STATES] if is_recurrent else step.args if is_move else ()
        for name in (each for each in step.names if each in first_states):
            if step.args.count(name) > allowed.count(name):
                raise _other_state(first_states[name])
            if is_move:
                first_states[step.name] = first_states[name]
        if is_recurrent and step.name in to_next:
            numbers[step.name] = _in_last_frame(graph, step, numbers)
            carriers.append(step.name)
        elif is_move and (step.name in to_next or step.name in first_states):
            numbers[step.name] = step.op.evaluate([numbers[name] for name in step.names])
    for name, state in graph.state.items():
        if state.next in first_states or not np.array_equal(
            numbers.get(state.next, 0), numbers[name]
        ):
            raise _other_state(name)
    return carriers


def _in_last_frame(graph: Graph, step: Step, numbers: dict[str, Array]) -> Array:
    result = np.zeros(graph.tensors[step.name].shape, np.int32)
    size = graph.arg_tensors(step)[2].shape[1]
    for start, arg in zip(range(0, result.shape[2], size), step.args[FIRST_STATES], strict=False):
        result[-1, :, start : start + size] = numbers.get(str(arg), 0)
    return result


def _other_state(name: str) -> Mistake:
    message = f"expected a stream's state to be that of an LSTM, GRU or RNN, but {name!r} is not"
    hint = f"other state would depend on how the signal is cut; {FIX_THE_LENGTH}"
    return Mistake(message, hint, "state")

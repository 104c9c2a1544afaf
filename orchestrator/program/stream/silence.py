"""Refuses a stream whose reset would fill it with NaN or infinity."""

import numpy as np

from orchestrator.program.graph import Graph
from orchestrator.program.reference.evaluation import evaluate_stepwise
from orchestrator.program.stream.timing import CannotStream, Timeline, runs_along_time


def check_silence(stream: Graph) -> None:
    """A stream with a lead computes with silence, and with 0 for its knobs. Raises a CannotStream
    if that gives no number, as in a logarithm, and what remembers it spoils an output."""
    timeline = Timeline(stream)
    if not timeline.lead:
        return
    values = {name: np.zeros(t.shape, t.dtype.numpy_name) for name, t in stream.inputs.items()}
    values |= stream.constants
    causes: dict[str, str] = {}  # For each tensor that is not finite, the step where that began.
    remembered = []
    for step in evaluate_stepwise(stream, values, stream.outputs, is_wide=False):
        if not np.isfinite(values[step.name]).all():
            causes[step.name] = next((causes[n] for n in step.names if n in causes), step.name)
            has_memory = timeline.history_of(step) or runs_along_time(stream, step)
            remembered += [causes[step.name]] if has_memory else []
    if remembered and causes.keys() & set(stream.outputs):
        fault = "gives NaN or infinity in a reset, when all inputs are 0"
        hint = (
            "add a small number before it; or pad every convolution, so that no silence is needed"
        )
        raise CannotStream(stream, remembered[0], fault, hint)

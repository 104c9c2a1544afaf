"""The trials of a program with state.

Each call is judged from the state that the code itself had before it. So rounding errors do not
pile up from call to call, and if the reset and every call are right, so is any sequence.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from orchestrator.program.graph import Graph
from orchestrator.program.reference.evaluation import evaluate, widened
from orchestrator.program.reference.pure_graphs import one_call, states_afterwards
from orchestrator.program.trial_data import Samples, TrialData
from orchestrator.reference.kernels import Array, Expectation
from orchestrator.verify.cases.operands import Placement
from orchestrator.verify.cases.program import (
    ProgramTrials,
    Run,
    unlike_the_samples,
    wrong_element,
    wrong_outputs,
)
from orchestrator.verify.cases.program_calls import Arrays, Calls
from orchestrator.verify.cases.trial import Trial
from orchestrator.verify.driver.protocol import Report
from orchestrator.verify.inputs.draws import BitExactDraw
from orchestrator.verify.inputs.program import ChosenDraw

_CALLS_IN_A_ROW = 4
_MOST_BYTES_OF_STATES = 1 << 26
"""For the samples that are also run one by one, each from a state of its own."""


class StateTrials(ProgramTrials):
    @cached_property
    def _afterwards(self) -> dict[str, str]:
        return states_afterwards(self._graph)

    def _pure_graph(self, graph: Graph) -> Graph:
        return one_call(graph)

    def _pure_data(self) -> TrialData:
        """Gives each sample the state that numpy reaches from a reset."""
        if not (samples := self._data.samples):
            return self._data
        count = min(len(samples), max(_MOST_BYTES_OF_STATES // self._program.state_bytes, 1))
        states = [self._graph.initial_state()]
        for inputs in samples.calls()[: count - 1]:
            values = evaluate(
                self._pure, {**inputs, **states[-1]}, self._afterwards.values(), False
            )
            states.append({name: values[own] for name, own in self._afterwards.items()})
        arrays = {name: array[:count] for name, array in samples.inputs.items()}
        arrays |= {name: np.stack([each[name] for each in states]) for name in self._graph.state}
        return replace(self._data, samples=Samples({n: arrays[n] for n in self._pure.inputs}, {}))

    def _is_for_digest(self, chosen: ChosenDraw) -> bool:
        """The last bits of numpy's states depend on the host."""
        return isinstance(chosen.draw, BitExactDraw)

    def _run(self, graph: Graph, inputs: Arrays, placement: Placement, number: int) -> Run:
        calls = Calls(self._program, graph, self._function, [inputs], placement, state=inputs)
        return Run(calls, lambda r: self._outputs(calls.results(r)[0], calls.states(r)[0]))

    def _more_trials(self) -> Iterator[Trial]:
        make = partial(Calls, self._program, self._graph, self._function)
        inputs = [each.draw.inputs() for each in self._chosen[:_CALLS_IN_A_ROW]]
        for placement in (Placement.END, Placement.START):
            calls = make(inputs, placement, records_state=True, restored_at=len(inputs) // 2)
            description = f"{len(inputs)} calls after a reset, {placement.value}"
            yield Trial(description, calls.case, partial(self._wrong_sequence, calls, inputs))
        if (samples := self._data.samples) and samples.outputs:
            calls = make(samples.calls(), Placement.END)
            yield Trial("the samples, after a reset", calls.case, partial(_unlike, samples, calls))

    def _wrong_sequence(
        self, calls: Calls, inputs: Sequence[Arrays], report: Report, _: Sequence[int]
    ) -> str | None:
        states, results = calls.states(report), calls.results(report)
        for name, value in (self._graph.initial_state() | self._oracle.initial_state).items():
            exact = Expectation(widened(value), np.zeros(value.shape))
            if finding := wrong_element(f"state {name}", states[0][name], exact):
                return f"after the reset, {finding}"
        for number, (before, after) in enumerate(pairwise(states)):
            outputs = self._outputs(results[number], after)
            if finding := wrong_outputs(self._oracle, {**inputs[number], **before}, outputs):
                return f"in call {number}, {finding}"
        return calls.changed_input(report)

    def _outputs(self, results: Arrays, state: Arrays) -> dict[str, Array]:
        return {**results, **{self._afterwards[name]: array for name, array in state.items()}}


def _unlike(samples: Samples, calls: Calls, report: Report, _: Sequence[int]) -> str | None:
    results = calls.results(report)
    stacked = {name: np.stack([each[name] for each in results]) for name in samples.outputs}
    return unlike_the_samples(samples.outputs, stacked, samples.tolerance)

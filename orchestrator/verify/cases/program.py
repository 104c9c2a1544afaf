"""The trials of a program whose calls stand alone. Those with state and streams build on them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import cycle
from typing import NamedTuple

import numpy as np

from orchestrator.dtypes import BY_NUMPY_NAME
from orchestrator.ir.strides import tight_strides
from orchestrator.kernels.operand import Operand
from orchestrator.manifest import ProgramRecord
from orchestrator.program.graph import Graph
from orchestrator.program.reference.evaluation import widened
from orchestrator.program.reference.slabs import slabs_of
from orchestrator.program.trial_data import TrialData
from orchestrator.reference.kernels import Array, Expectation
from orchestrator.verify.cases import operands
from orchestrator.verify.cases.counters import counter_trial
from orchestrator.verify.cases.operands import Placement
from orchestrator.verify.cases.program_calls import Arrays, Calls
from orchestrator.verify.cases.program_oracle import Oracle
from orchestrator.verify.cases.trial import Trial
from orchestrator.verify.driver.protocol import Report
from orchestrator.verify.inputs.bit_exact import SUBNORMAL_SLOWDOWN, canonical_bytes
from orchestrator.verify.inputs.draws import BitExactDraw, Draw, SampleDraw, bit_exact_draws
from orchestrator.verify.inputs.program import ChosenDraw, InputSelection, choose_inputs


class Run(NamedTuple):
    """The calls that compute a pure graph once."""

    calls: Calls
    outputs: Callable[[Report], Arrays]


class ProgramTrials:
    def __init__(
        self, program: ProgramRecord, function: int, graph: Graph, data: TrialData
    ) -> None:
        self._program, self._function, self._graph, self._data = program, function, graph, data
        self._fast_math = bool(program.options.get("fast_math"))
        self._pure = self._pure_graph(graph)
        self._oracle = self._oracle_for(self._pure)
        self._chosen, self._uncovered = self._choose_inputs(self._pure)
        self._for_other_weights = self._chosen[:1]
        if not all(graph.constants[name].any() for name in graph.trained):
            # Zeros may only hold a place. They hide faults, so the other weights must show all.
            chosen, self._uncovered = self._choose_inputs(self._pure_graph(self._other_weights))
            self._for_other_weights = [each for each in chosen if not each.is_spare]

    def gap(self) -> str | None:
        return self._uncovered or self._oracle.gap

    def all(self) -> Iterator[Trial]:
        every = list(self._chosen)
        if self._program.options.get("bit_exact"):
            every += map(ChosenDraw, bit_exact_draws(self._pure))
        for number, (chosen, placement) in enumerate(zip(every, cycle(Placement))):
            yield self._drawn_trial(chosen, placement, number)
        yield from self._more_trials()
        if self._graph.trained:
            yield from self._trials_of_other_weights()
        if self._program.counters:
            yield counter_trial(self._program.counters, self._usual_call().case)

    def _choose_inputs(self, pure: Graph) -> InputSelection:
        data, symbol = self._pure_data(), self._program.symbol
        return choose_inputs(pure, slabs_of(pure), data, symbol, self._fast_math)

    def _pure_graph(self, graph: Graph) -> Graph:
        """What one trial computes."""
        return graph

    def _pure_data(self) -> TrialData:
        return self._data

    def _oracle_for(self, pure: Graph) -> Oracle:
        return Oracle(pure, slabs_of(pure), self._fast_math)

    def _run(self, graph: Graph, inputs: Arrays, placement: Placement, number: int) -> Run:
        """`inputs` are those of the pure graph, and `number` tells trials apart."""
        calls = Calls(self._program, graph, self._function, [inputs], placement)
        return Run(calls, lambda report: calls.results(report)[0])

    def _more_trials(self) -> Iterator[Trial]:
        return iter(())

    def _usual_call(self) -> Calls:
        return self._run(self._graph, self._chosen[0].draw.inputs(), Placement.END, 0).calls

    def _drawn_trial(self, chosen: ChosenDraw, placement: Placement, number: int) -> Trial:
        draw, is_exception_free, is_spare = chosen
        inputs = draw.inputs()
        run = self._run(self._graph, inputs, placement, number)
        case = replace(run.calls.case, is_exception_free=is_exception_free)
        if isinstance(draw, BitExactDraw):
            case = replace(case, work=case.work * SUBNORMAL_SLOWDOWN)

        def wrong_answer(report: Report, addresses: Sequence[int]) -> str | None:
            finding = wrong_run(run, self._oracle, inputs, report, addresses)
            if finding or not isinstance(draw, SampleDraw):
                return finding
            returned = {name: each[draw.number, ...] for name, each in draw.samples.outputs.items()}
            return unlike_the_samples(returned, run.outputs(report), draw.samples.tolerance)

        def output_bytes(report: Report) -> bytes:
            return b"".join(map(canonical_bytes, run.outputs(report).values()))

        is_for_digest = self._program.options.get("bit_exact") and self._is_for_digest(chosen)
        description = f"{draw}, {placement.value}"
        return Trial(
            description, case, wrong_answer, output_bytes if is_for_digest else None, is_spare
        )

    def _is_for_digest(self, chosen: ChosenDraw) -> bool:
        """The digest takes the bit_exact draws and the user's samples, which no host changes."""
        return not isinstance(chosen.draw, Draw)

    @cached_property
    def _other_weights(self) -> Graph:
        """Each keeps its sign, so that a variance stays one. No zero stays."""
        random, constants = np.random.default_rng(0), dict(self._graph.constants)
        for name in self._graph.trained:
            own = constants[name]
            # So small that a sum of many, which all have one sign, saturates nothing.
            small = random.uniform(0.1, 1, own.shape) / own.size**0.5 / 2
            changed = np.where(own == 0, small, own * random.uniform(0.75, 1, own.shape))
            constants[name] = np.asarray(changed, own.dtype)
        return replace(self._graph, constants=constants, model=None)

    def _trials_of_other_weights(self) -> Iterator[Trial]:
        """They show that the code takes every weight from its caller."""
        oracle = self._oracle_for(self._pure_graph(self._other_weights))
        for number, chosen in enumerate(self._for_other_weights):
            inputs = chosen.draw.inputs()
            run = self._run(self._other_weights, inputs, Placement.END, number)
            yield Trial("other weights", run.calls.case, partial(wrong_run, run, oracle, inputs))


def wrong_run(
    run: Run, oracle: Oracle, inputs: Arrays, report: Report, _: Sequence[int]
) -> str | None:
    return run.calls.changed_input(report) or wrong_outputs(oracle, inputs, run.outputs(report))


def wrong_outputs(oracle: Oracle, inputs: Arrays, outputs: Arrays) -> str | None:
    """An output is wrong only if it is outside even the last, widest estimate's tolerance."""
    for slab, estimates in oracle.expect(inputs):
        finding = None
        for estimate in estimates:
            findings = (
                wrong_element(slab.label(name), slab.part(name, outputs[name]), expected)
                for name, expected in estimate.items()
            )
            finding = next(filter(None, findings), None)
            if not finding:
                break
        if finding:
            return finding
    return None


def unlike_the_samples(
    returned: Mapping[str, Array], outputs: Arrays, tolerance: float
) -> str | None:
    """Compares with the outputs that the user's framework `returned`, if the samples have any."""
    for name, array in returned.items():
        value = widened(array)
        within = np.zeros(value.shape)
        if value.dtype.kind == "f":
            within = tolerance * np.where(np.isfinite(value), 1 + np.abs(value), 0)
        if finding := wrong_element(name, outputs[name], Expectation(value, within)):
            return (
                f"by the samples' own outputs, {finding}; the code agrees with the program as it "
                "is written, so compare that with your framework's, or raise sample_tolerance"
            )
    return None


def wrong_element(name: str, actual: Array, expected: Expectation) -> str | None:
    expected = Expectation(*map(np.atleast_1d, expected))
    shape = expected.value.shape
    return operands.wrong_element(
        Operand(shape, tight_strides(shape), name, BY_NUMPY_NAME[actual.dtype.name]),
        actual.ravel(),
        expected,
    )

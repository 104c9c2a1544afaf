"""The trials of one program."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle

import numpy as np

from orchestrator.errors import BuildError
from orchestrator.ir.strides import tight_strides
from orchestrator.kernels.operand import Operand
from orchestrator.manifest import ProgramRecord
from orchestrator.program.reference.evaluation import widened
from orchestrator.program.reference.slabs import slabs_of
from orchestrator.program.stored import load_trial_data
from orchestrator.reference.kernels import Array, Expectation
from orchestrator.verify.cases import operands
from orchestrator.verify.cases.counters import counter_trial
from orchestrator.verify.cases.operands import Placement
from orchestrator.verify.cases.program_calls import Caller, load_graph
from orchestrator.verify.cases.program_oracle import Oracle
from orchestrator.verify.cases.trial import Subject, Trial
from orchestrator.verify.driver.protocol import Report
from orchestrator.verify.inputs.bit_exact import SUBNORMAL_SLOWDOWN, canonical_bytes
from orchestrator.verify.inputs.draws import (
    AnyDraw,
    BitExactDraw,
    Draw,
    SampleDraw,
    bit_exact_draws,
)
from orchestrator.verify.inputs.program import ChosenDraw, choose_inputs


def program_subject(program: ProgramRecord, files: Mapping[str, bytes], function: int) -> Subject:
    """If the program's stored reference is damaged, only this subject fails."""
    try:
        trials = _Trials(program, files, function)
    except BuildError as error:
        return Subject(program.symbol, lambda: iter(()), fault=str(error))
    return Subject(program.symbol, trials.all, trials.gap)


class _Trials:
    def __init__(self, program: ProgramRecord, files: Mapping[str, bytes], function: int) -> None:
        graph = load_graph(program, files)
        self._program, self._graph = program, graph
        data, slabs = load_trial_data(program.name, graph, files), slabs_of(graph)
        fast_math = bool(program.options.get("fast_math"))
        self._caller = Caller(program, graph, function)
        self._oracle = Oracle(graph, slabs, fast_math)
        self._chosen, self._uncovered = choose_inputs(graph, slabs, data, program.symbol, fast_math)

    def gap(self) -> str | None:
        return self._uncovered or self._oracle.gap

    def all(self) -> Iterator[Trial]:
        every = list(self._chosen)
        if self._program.options.get("bit_exact"):
            every += map(ChosenDraw, bit_exact_draws(self._graph))
        for chosen, placement in zip(every, cycle(Placement)):
            yield self._trial(chosen, placement)
        if self._program.counters:
            usual = self._caller.case(every[0].draw.inputs(), Placement.END)
            yield counter_trial(self._program.counters, usual)

    def _trial(self, chosen: ChosenDraw, placement: Placement) -> Trial:
        draw, is_exception_free, is_spare = chosen
        inputs = draw.inputs()
        case = replace(self._caller.case(inputs, placement), is_exception_free=is_exception_free)
        if isinstance(draw, BitExactDraw):
            case = replace(case, work=case.work * SUBNORMAL_SLOWDOWN)
        # The digest takes the bit_exact draws and the user's samples, which no host changes.
        is_for_digest = self._program.options.get("bit_exact") and not isinstance(draw, Draw)
        return Trial(
            f"{draw}, {placement.value}",
            case,
            partial(self._wrong_answer, draw, inputs),
            self._output_bytes if is_for_digest else None,
            is_spare,
        )

    def _output_bytes(self, report: Report) -> bytes:
        return b"".join(map(canonical_bytes, self._caller.outputs(report).values()))

    def _wrong_answer(
        self, draw: AnyDraw, inputs: Mapping[str, Array], report: Report, _: Sequence[int]
    ) -> str | None:
        for name, after in self._caller.inputs_afterwards(report).items():
            operand, before = _operand(f"input {name}", after), inputs[name].ravel()
            if change := operands.forbidden_change(operand, before, after.ravel(), writes=False):
                return change
        outputs = self._caller.outputs(report)
        finding = self._compare_with_oracle(inputs, outputs)
        if not finding and isinstance(draw, SampleDraw):
            return _compare_with_sample_outputs(draw, outputs)
        return finding

    def _compare_with_oracle(
        self, inputs: Mapping[str, Array], outputs: Mapping[str, Array]
    ) -> str | None:
        """An output is wrong only if it is outside even the last, widest estimate's tolerance."""
        for slab, estimates in self._oracle.expect(inputs):
            finding = None
            for estimate in estimates:
                findings = (
                    _wrong_element(slab.label(name), slab.part(name, outputs[name]), expected)
                    for name, expected in estimate.items()
                )
                finding = next(filter(None, findings), None)
                if not finding:
                    break
            if finding:
                return finding
        return None


def _compare_with_sample_outputs(draw: SampleDraw, outputs: Mapping[str, Array]) -> str | None:
    """Compares with the outputs that the user's framework gave, if the samples have any."""
    tolerance = draw.samples.tolerance
    for name, returned in draw.samples.outputs.items():
        value = widened(returned[draw.number, ...])
        within = np.zeros(value.shape)
        if value.dtype.kind == "f":
            within = tolerance * np.where(np.isfinite(value), 1 + np.abs(value), 0)
        if finding := _wrong_element(name, outputs[name], Expectation(value, within)):
            return (
                f"by the samples' own outputs, {finding}; the code agrees with the program as it "
                "is written, so compare that with your framework's, or raise sample_tolerance"
            )
    return None


def _wrong_element(name: str, actual: Array, expected: Expectation) -> str | None:
    expected = Expectation(*map(np.atleast_1d, expected))
    return operands.wrong_element(_operand(name, expected.value), actual.ravel(), expected)


def _operand(name: str, like: Array) -> Operand:
    return Operand(like.shape, tight_strides(like.shape), name)

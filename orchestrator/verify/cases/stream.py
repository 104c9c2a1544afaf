"""The trials of a stream.

Each resets it, and plays one signal in calls of uneven lengths. Part of the way through it goes on
from a copy of the state. The oracle knows no calls and no rings: it takes the whole signal at once.
It knows no change of a knob either, so those hold still during a trial that it judges.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import accumulate, cycle, pairwise

import numpy as np

from orchestrator.ir.frames import SPAN
from orchestrator.program.graph import Graph
from orchestrator.program.reference.pure_graphs import whole_signal
from orchestrator.program.reference.slabs import slabs_of
from orchestrator.program.stream.timing import Timeline
from orchestrator.program.trial_data import Samples, TrialData
from orchestrator.reference.kernels import Array
from orchestrator.verify.cases.operands import Placement
from orchestrator.verify.cases.program import ProgramTrials, Run, unlike_the_samples, wrong_run
from orchestrator.verify.cases.program_calls import Arrays, Calls, typical_call
from orchestrator.verify.cases.program_oracle import Lead, Oracle
from orchestrator.verify.cases.trial import Trial
from orchestrator.verify.driver.protocol import Report
from orchestrator.verify.inputs.bit_exact import canonical_bytes
from orchestrator.verify.inputs.program import ChosenDraw

_CALL_LENGTHS = (0, 1, 2, 3, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 47, 64, 100)
"""Around every size of pass, on any target."""
_RING_BEYOND_HISTORY = 3 * SPAN
"""No ring is longer than its history and this."""


class StreamTrials(ProgramTrials):
    @cached_property
    def _timeline(self) -> Timeline:
        return Timeline(self._graph)

    @cached_property
    def _frames(self) -> int:
        """Enough to wrap every ring more than twice, and for a call of each length."""
        ring = self._timeline.longest_history + _RING_BEYOND_HISTORY
        return max(2 * ring + SPAN, sum(_CALL_LENGTHS))

    def _pure_graph(self, graph: Graph) -> Graph:
        return whole_signal(graph, self._frames)

    def _pure_data(self) -> TrialData:
        """The samples become one signal of a trial's length, on which draws are centred."""
        if not (samples := self._data.samples):
            return self._data
        signal = self._joined(samples.calls())
        for name, axis in self._graph.time_axes.items():
            if name in signal:
                signal[name] = signal[name].take(range(self._frames), axis, mode="wrap")
        return replace(self._data, samples=Samples({n: a[None] for n, a in signal.items()}, {}))

    def _oracle_for(self, pure: Graph) -> Oracle:
        lead = Lead(self._timeline.lead, self._graph.time_axes)
        return Oracle(pure, slabs_of(pure), self._fast_math, lead)

    def _run(self, graph: Graph, inputs: Arrays, placement: Placement, number: int) -> Run:
        return self._play(graph, self._cut(inputs, _call_lengths(self._frames, number)), placement)

    def _drawn_trial(self, chosen: ChosenDraw, placement: Placement, number: int) -> Trial:
        if self._graph.knobs and self._timeline.lead:
            # The first calls still hear what the reset computed, with knobs of 0.
            chosen = chosen._replace(is_exception_free=False)
        return super()._drawn_trial(chosen, placement, number)

    def _usual_call(self) -> Calls:
        return typical_call(self._program, self._graph, self._function, SPAN)

    def _more_trials(self) -> Iterator[Trial]:
        if self._graph.knobs and self._timeline.lead:
            inputs = self._chosen[0].draw.inputs()
            inputs |= {name: np.zeros_like(inputs[name]) for name in self._graph.knobs}
            run = self._run(self._graph, inputs, Placement.END, 0)
            judge = partial(wrong_run, run, self._oracle, inputs)
            yield Trial("with 0 for the inputs without time", run.calls.case, judge)
        if not self._fast_math:  # That lets the compiler round each size of pass differently.
            yield from self._trials_of_two_cuts()
        if samples := self._data.samples:
            calls = Calls(
                self._program, self._graph, self._function, samples.calls(), Placement.END
            )
            yield Trial("the samples", calls.case, partial(self._wrong_samples, samples, calls))

    def _trials_of_two_cuts(self) -> Iterator[Trial]:
        """Two halves of a signal, each with knobs of its own, as two calls and as many."""
        halves = [each.draw.inputs() for each in (self._chosen * 2)[:2]]
        lengths = _call_lengths(self._frames, seed=0)
        in_pieces = [part for half in halves for part in self._cut(half, lengths)]
        bits: list[bytes] = []

        def wrong_answer(calls: Calls, report: Report, _: Sequence[int]) -> str | None:
            bits.append(
                b"".join(map(canonical_bytes, self._joined(calls.results(report)).values()))
            )
            return None if bits[0] == bits[-1] else "gave other bits than in two long calls"

        for parts in (halves, in_pieces):
            calls = Calls(self._program, self._graph, self._function, parts, Placement.END)
            yield Trial(f"a signal in {len(parts)} calls", calls.case, partial(wrong_answer, calls))

    def _wrong_samples(
        self, samples: Samples, calls: Calls, report: Report, addresses: Sequence[int]
    ) -> str | None:
        results, knobs = calls.results(report), [samples.inputs[n] for n in self._graph.knobs]
        is_steady = all((each == (0 if self._timeline.lead else each[0])).all() for each in knobs)
        if is_steady:  # Otherwise no model says what is right, and only the user's outputs do.
            signal = self._joined(samples.calls())
            oracle = self._oracle_for(whole_signal(self._graph, calls.frame_count))
            run = Run(calls, lambda _: self._joined(results))
            if finding := wrong_run(run, oracle, signal, report, addresses):
                return finding
        stacked = {name: np.stack([each[name] for each in results]) for name in samples.outputs}
        finding = unlike_the_samples(samples.outputs, stacked, samples.tolerance)
        return calls.changed_input(report) or finding

    def _play(self, graph: Graph, parts: list[Arrays], placement: Placement) -> Run:
        """A reset takes the knobs for 0. If they are not, the model's lead is played first."""
        lead_in = []
        if self._timeline.lead and any(parts[0][name].any() for name in self._graph.knobs):
            tensors = self._graph.tensors
            silence = {
                name: np.zeros_like(
                    array, shape=tensors[name].resized(axis, self._timeline.lead).shape
                )
                for name, array in parts[0].items()
                if (axis := self._graph.time_axes.get(name)) is not None
            }
            lead_in.append({**parts[0], **silence})
        every = [*lead_in, *parts]
        calls = Calls(
            self._program, graph, self._function, every, placement, restored_at=len(every) // 2
        )
        return Run(calls, lambda report: self._joined(calls.results(report)[len(lead_in) :]))

    def _cut(self, signal: Arrays, lengths: Sequence[int]) -> list[Arrays]:
        axes = self._graph.time_axes
        return [
            {n: a.take(range(start, end), axes[n]) if n in axes else a for n, a in signal.items()}
            for start, end in pairwise(accumulate(lengths, initial=0))
        ]

    def _joined(self, parts: Sequence[Arrays]) -> dict[str, Array]:
        axes = self._graph.time_axes
        return {
            name: np.concatenate([each[name] for each in parts], axes[name])
            if name in axes
            else first
            for name, first in parts[0].items()
        }


def _call_lengths(frames: int, seed: int) -> list[int]:
    """Each length in turn, in an order of the seed's, until the frames are used up."""
    order = sorted(_CALL_LENGTHS, key=lambda length: (length + 1) * (2 * seed + 37) % 101)
    lengths: list[int] = []
    for length in cycle(order):
        if not frames and 0 in lengths:
            break
        lengths.append(min(length, frames))
        frames -= lengths[-1]
    return lengths

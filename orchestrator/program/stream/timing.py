"""Which frames each tensor of a stream covers, and how each step looks back in time.

Frame 0 is the first of the input. A result belongs to the newest frame that it reads, so a
convolution without padding starts late, and padding makes a tensor start early:

    frame                     -2 -1  0  1  2  3  4
    input                            x  x  x  x  x      first = 0
    3 taps, no padding                     y  y  y      first = 2
    padded by 2 at the start   0  0  x  x  x  x  x      first = -2

A stream gives a result for every frame. So the model gets as much silence before the signal as
its shortest output lacks frames, which is the stream's *lead*.
"""

from typing import NamedTuple

from orchestrator.fields import Mistake
from orchestrator.program.graph import Graph, Step
from orchestrator.program.ops.layout import Slice
from orchestrator.program.ops.padding import Pad
from orchestrator.program.ops.quantized.sums import IntegerSum
from orchestrator.program.ops.recurrent import FIRST_STATES, Recurrent
from orchestrator.program.ops.windowed.convolution import Conv
from orchestrator.program.ops.windowed.pooling import AveragePool, MaxPool

MAX_HISTORY = 1 << 15
"""The frames that an output may look back, not counting recurrences."""
SLIDING = (Conv, MaxPool, AveragePool)
FIX_THE_LENGTH = "leave out stream, and fix the length"
"""The suggestion for a model that cannot stream."""
_CAUSAL = "pad only the start of the time axis, or leave out stream and fix the length"


class CannotStream(Mistake):
    def __init__(self, graph: Graph, name: str, fault: str, suggestion: str) -> None:
        """`name` is that of the step at fault."""
        label = graph.label(name)
        super().__init__(f"expected a program that can stream, but {label} {fault}", suggestion)
        self.name = name


class TimeWindow(NamedTuple):
    """How a step reads its first arg along time. Negative padding takes frames away."""

    before: int
    after: int
    taps: int = 1
    dilation: int = 1

    @property
    def history(self) -> int:
        return (self.taps - 1) * self.dilation


class Timing(NamedTuple):
    first: int = 0
    overhang: int = 0
    """The frames after the signal's last, which come from padding and must be cut off again."""
    padded_by: str = ""
    """The step that made the overhang."""
    memory: int = 0
    """How many frames it looks back, not counting recurrences."""

    def delay(self, window: TimeWindow) -> int:
        """Cutting off real frames at the end makes each result that of an earlier frame."""
        return max(0, -self.overhang - window.after)


def window_of(graph: Graph, step: Step) -> TimeWindow | None:
    """None unless the step has a window, pads or slices along the time axis of its first arg."""
    op, shapes = step.op, [each.shape for each in graph.arg_tensors(step)]
    if (axis := graph.time_axes.get(str(step.args[0]))) is None:
        return None
    if isinstance(op, SLIDING) and axis >= 2:
        slide = op.slides_for(shapes)[axis - 2]
        if slide.stride != 1:
            fault = f"changes the rate, with a stride of {slide.stride}"
            raise CannotStream(graph, step.name, fault, FIX_THE_LENGTH)
        if isinstance(op, AveragePool) and slide.before and not op.count_include_pad:
            fault = "averages fewer frames at the start"
            raise CannotStream(graph, step.name, fault, "count the padding, or leave it out")
        return TimeWindow(slide.before, slide.after, slide.taps, slide.dilation)
    if isinstance(op, Pad):
        before, after = op.widths[axis]
        if before > 0 and op.mode != "constant":
            raise CannotStream(graph, step.name, f"pads in {op.mode} mode", "pad with a number")
        return TimeWindow(before, after)
    if isinstance(op, Slice):
        taken, length = op.ranges(shapes[0])[axis], shapes[0][axis]
        if taken.step != 1:
            fault = "changes the rate" if taken.step > 0 else "reverses time"
            raise CannotStream(graph, step.name, fault, FIX_THE_LENGTH)
        return TimeWindow(-taken.start, taken.stop - length)
    return None


def runs_along_time(graph: Graph, step: Step) -> bool:
    return isinstance(step.op, Recurrent) and graph.time_axes.get(step.name) == 0


class Timeline:
    """Raises a CannotStream unless the graph, whose time axes are known, is causal."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.timings = {name: Timing() for name in graph.signals}
        self.length = self._length_of(graph.signals[0])
        """Of the signal for which the graph has its shapes."""
        steps = [step for step in graph.live_steps() if step.name in graph.time_axes]
        for step in steps:
            self.timings[step.name] = self._timing_of(step)
        for name in graph.outputs:
            self._check_output(name)
        self.lead = self.length - min(map(self._length_of, graph.outputs))
        firsts = [each.first for each in self.timings.values()]
        self.most_silence = self.lead - min(firsts)
        """A bound on the frames that a reset runs."""
        self.longest_history = max([max(firsts) - self.lead, *map(self.history_of, steps)])
        """A tensor that starts after the lead is padded again, which takes a history too."""
        self.fewest_frames = self.longest_history + 2
        """After the lead, for a graph in which no slice is empty, and no time axis broadcasts."""
        for step in steps:
            self._check_start(step)

    def history_of(self, step: Step) -> int:
        """The earlier frames of its first arg that it reads."""
        window = window_of(self._graph, step)
        return window.history + self.timings[str(step.args[0])].delay(window) if window else 0

    def silence_before(self, step: Step) -> int:
        """The frames of the lead that its first arg has. Negative if that starts later."""
        return self.lead - self.timings[str(step.args[0])].first

    def _length_of(self, name: str) -> int:
        return self._graph.tensors[name].shape[self._graph.time_axes[name]]

    def _timing_of(self, step: Step) -> Timing:
        graph = self._graph
        if isinstance(step.op, IntegerSum):
            hint = "leave out stream, and keep earlier frames as state"
            raise CannotStream(graph, step.name, "is quantised, and streams add up floats", hint)
        args = [self.timings[name] for name in step.names if name in self.timings]
        if not args:  # One value, repeated for each frame.
            return Timing(self.length - self._length_of(step.name))
        timing = max(args, key=lambda each: each.overhang)
        if any(each.overhang != timing.overhang for each in args):
            raise CannotStream(graph, timing.padded_by, "looks ahead", _CAUSAL)
        timing = timing._replace(memory=max(each.memory for each in args))
        if runs_along_time(graph, step):
            self._check_recurrence(step)
        if not (window := window_of(graph, step)):
            return timing
        history = self.history_of(step)
        first, memory = timing.first - window.before + history, timing.memory + history
        if max(memory, abs(first)) > MAX_HISTORY:
            fault = f"reaches back more than {MAX_HISTORY} frames"
            raise CannotStream(graph, step.name, fault, "that is the limit for a stream")
        padded_by = timing.padded_by if timing.overhang else step.name
        return Timing(first, max(timing.overhang + window.after, 0), padded_by, memory)

    def _check_recurrence(self, step: Step) -> None:
        graph, op = self._graph, step.op
        if isinstance(op, Recurrent) and op.reverse:
            raise CannotStream(graph, step.name, "runs backwards", "only a forward one can stream")
        if graph.varying_names().intersection(map(str, step.args[FIRST_STATES])):
            hint = "a stream carries that itself; list the input under state, or under constants"
            raise CannotStream(graph, step.name, "takes its first state from an input", hint)

    def _check_output(self, name: str) -> None:
        graph = self._graph
        if name not in self.timings:
            hint = "leave it out of outputs, or list it as the next value of a state"
            raise CannotStream(graph, name, "gives an output that has no time axis", hint)
        first, overhang, padded_by, _ = self.timings[name]
        if overhang:
            raise CannotStream(graph, padded_by, "looks ahead", _CAUSAL)
        if first < 0:
            fault = f"gives {-first} frames more than the input has"
            raise CannotStream(graph, name, fault, "pad by no more than the windows take away")

    def _check_start(self, step: Step) -> None:
        """For a step that has a start of its own: a recurrence, or padding."""
        graph, window = self._graph, window_of(self._graph, step)
        is_recurrence = runs_along_time(graph, step)
        if not is_recurrence and not (window and window.before > 0):
            return
        if is_recurrence and self.silence_before(step) < 0:
            hint = "pad before the recurrent layer, and not after it"
            raise CannotStream(graph, step.name, "starts later than the outputs do", hint)
        if isinstance(step.op, Pad) and graph.varying_names().intersection(step.names[1:]):
            hint = "a reset does not know the inputs; pad with a number or a constant"
            raise CannotStream(graph, step.name, "pads with an input", hint)
        # A reset takes knobs for 0. Unless that is soon forgotten, no output is the model's.
        if self.lead and graph.knobs:
            fault = "has a start of its own, beside unpadded windows and inputs without time"
            hint = "pad every convolution, or give every input the time axis"
            raise CannotStream(graph, step.name, fault, hint)

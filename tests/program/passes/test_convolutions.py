"""What a network of convolutions is compiled to."""

import numpy as np
import pytest

from orchestrator.ir.matmul import Matmul
from orchestrator.program.schedule import ScanLoop
from tests.program.sketch import Sketch


def work(schedule):
    """The calls, without those that fill a border with one number."""
    computations = [call.computation for call in schedule.calls()]
    return [c for c in computations if isinstance(c, Matmul) or any(c.inputs[0].strides)]


def batch_norm(s, x, channels):
    mean, factor, bias = (s.constant(channels, 1, 1) for _ in range(3))
    return s.add(s.mul(s.sub(x, mean), factor), bias)


def block(s, x):
    """An inverted residual, as MobileNets have."""
    wide = s.hard_swish(batch_norm(s, s.conv(x, s.constant(24, 8, 1, 1)), 24))
    padded = s.pad(wide, pads=[0, 0, 1, 1, 0, 0, 1, 1])
    mixed = s.relu(batch_norm(s, s.conv(padded, s.constant(24, 1, 3, 3), group=24), 24))
    return s.add(batch_norm(s, s.conv(mixed, s.constant(8, 24, 1, 1)), 8), x)


def test_only_the_convolutions_are_left_of_a_network(tmp_path, needs_cpu):
    s = Sketch()
    x = s.transpose(s.input(1, 6, 7, 8), axes=[0, 3, 1, 2])
    y = s.transpose(block(s, s.conv(x, s.constant(8, 8, 1, 1))), axes=[0, 2, 3, 1])
    _, expand, depthwise, project = work(s.schedule(y))
    assert [each.is_depthwise for each in (expand, depthwise, project)] == [False, True, False]
    assert [len(each.addends) for each in (expand, depthwise, project)] == [1, 1, 1]
    assert (expand.epilogue.function.expr.name, depthwise.epilogue.function.expr.name) == (
        "hard_swish",
        "relu",
    )
    assert len(project.epilogue_inputs) == 1
    needs_cpu("x86_64-avx2")
    np.testing.assert_allclose(*s.run(tmp_path, "x86_64-avx2", y), s.values[y], atol=1e-4)


def test_tensors_stay_channels_last_through_pooling_resizing_and_joining():
    s = Sketch()
    x = s.conv(s.input(1, 3, 8, 8), s.constant(8, 3, 3, 3), pads=1)
    small = s.conv(s.max_pool(x, kernel_shape=2, strides=2), s.constant(8, 8, 3, 3), pads=1)
    gate = s.sigmoid(s.reduce(small, fn="mean", axes=[2, 3], keepdims=True))
    joined = s.concat(s.resize(s.mul(small, gate), sizes=[1, 8, 8, 8]), x, axis=1)
    nests = [
        each
        for each in work(s.schedule(s.conv(joined, s.constant(1, 16, 1, 1))))
        if not isinstance(each, Matmul)
    ]
    # Only the input is transposed.
    assert [max(each.strides[-1] for each in nest.inputs) > 1 for nest in nests] == [True] + [
        False
    ] * (len(nests) - 1)


def test_no_window_is_copied():
    s = Sketch()
    y = s.conv(s.input(1, 16, 30, 30), s.constant(1, 16, 7, 7), pads=3)
    assert s.schedule(y).scratch.size < 36 * 36 * 16 * 4


def test_taps_that_only_meet_padding_cost_nothing():
    s = Sketch()
    y = s.conv(s.input(1, 8, 1, 20), s.constant(8, 8, 5, 5), pads=2)
    assert [each.k for each in work(s.schedule(y)) if isinstance(each, Matmul)] == [5 * 8]


def test_a_scale_that_would_round_weights_to_zero_is_not_folded(tmp_path, needs_cpu):
    needs_cpu("x86_64-avx2")
    s = Sketch()
    x = s.input(values=[[[1e30, np.inf]]])
    y = s.mul(s.conv(x, s.constant(values=[[[1e-20]], [[1]]])), s.constant(values=[[1e-30], [2]]))
    np.testing.assert_allclose(*s.run(tmp_path, "x86_64-avx2", y), s.values[y], rtol=1e-6)


@pytest.mark.parametrize(("op", "gates"), [("lstm", 4), ("gru", 3), ("rnn", 1)])
def test_a_recurrence_is_a_loop_however_long(op, gates):
    def schedule(steps):
        s = Sketch()
        x, w, r = s.input(steps, 1, 5), s.constant(gates * 8, 5), s.constant(gates * 8, 8)
        return s.schedule(getattr(s, op)(x, w, r))

    short, long = schedule(3), schedule(300)
    assert [each.count for each in long.body if isinstance(each, ScanLoop)] == [300]
    assert len(list(long.calls())) == len(list(short.calls()))

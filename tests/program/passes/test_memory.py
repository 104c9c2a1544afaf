"""Temporaries overlap wherever no result changes, and borders take few calls."""

import numpy as np
import pytest

from orchestrator.ir.loop_nest import LoopNest
from tests.program.sketch import Sketch

TARGET = "x86_64-sse2"
SAME = {"pads": [1]}


def check(sketch, y, folder, options=None):
    (got,) = sketch.run(folder, TARGET, y, options=options)
    np.testing.assert_allclose(got, sketch.values[y], rtol=1e-4, atol=1e-5)


def nests(schedule):
    return [each.computation for each in schedule.calls() if isinstance(each.computation, LoopNest)]


def between_products(s, columns, middle):
    """The first product's result dies in `middle`, which is too long to be its epilogue."""
    x = s.matmul(s.input(5, 3), s.constant(3, columns))
    y = middle(s.sub(x, s.reduce(x, fn="max", axes=[0, 1])))
    return s.matmul(y, s.constant(s.values[y].shape[-1], 2))


@pytest.mark.parametrize("options", [{}, {"optimize_for_size": True}], ids=["default", "size"])
@pytest.mark.parametrize("columns", [32, 33, 39])
def test_an_elementwise_call_writes_over_its_dying_input(tmp_path, columns, options):
    """With a ragged length, the last vector overlaps one that has been overwritten by then."""
    s = Sketch()
    y = between_products(s, columns, s.exp)
    schedule = s.schedule(y)
    assert [nest.is_in_place for nest in nests(schedule)] == [False, True]
    assert schedule.scratch.size < 5 * columns * 4 + 128
    check(s, y, tmp_path, options)


@pytest.mark.parametrize(("old", "new"), [("f32", "f64"), ("f64", "f32")])
def test_a_result_of_another_size_lies_where_it_overwrites_only_what_is_read(tmp_path, old, new):
    s = Sketch(old)
    x = s.matmul(s.input(5, 3), s.constant(3, 39))
    y = s.matmul(s.cast(x, dtype=new), s.constant(39, 2, dtype=new))
    assert s.schedule(y).scratch.size < 5 * 39 * 8 + 128
    check(s, y, tmp_path)


@pytest.mark.parametrize(
    "reordered",
    [lambda s, x: s.transpose(x), lambda s, x: s.slice(x, starts=[-1], ends=[-99], steps=[-1])],
    ids=["transposed", "reversed"],
)
def test_an_input_that_is_read_out_of_order_is_not_overwritten(tmp_path, reordered):
    s = Sketch()
    x = s.matmul(s.input(12, 3), s.constant(3, 12))
    y = s.matmul(s.exp(reordered(s, x)), s.constant(12, 2))
    assert not any(nest.is_in_place for nest in nests(s.schedule(y)))
    check(s, y, tmp_path)


@pytest.mark.parametrize(
    ("shape", "pads", "pixels", "fills"),
    [
        ((1, 4, 8, 8), [1, 1, 1, 1], 10 * 9 + 1, 2),
        ((1, 4, 8, 8), [0, 0, 1, 1], 9 * 9, 2),
        ((1, 4, 8, 8), [1, 2, 0, 1], 9 * 10 + 1, 3),
        ((3, 4, 8, 8), [2, 1, 1, 2], (3 * 10 + 1) * 10 + 1, 4),
    ],
)
def test_rows_share_their_border(tmp_path, shape, pads, pixels, fills):
    s = Sketch()
    x = s.transpose(s.input(shape[0], *shape[2:], shape[1]), axes=[0, 3, 1, 2])
    y = s.transpose(s.conv(x, s.constant(4, 4, 3, 3), pads=pads), axes=[0, 2, 3, 1])
    schedule = s.schedule(y)
    assert [each.size for each in schedule.scratch.offsets] == [pixels * 4 * 4]
    assert len(nests(schedule)) == 1 + fills
    check(s, y, tmp_path)


def test_a_residual_block_takes_three_images_and_the_borders_that_are_live(tmp_path):
    """Its input is read with a border by one convolution, and without by the sum."""
    s = Sketch()
    x = s.transpose(s.input(1, 8, 8, 16), axes=[0, 3, 1, 2])
    x = s.conv(x, s.constant(16, 16, 1, 1))
    inner = s.conv(s.conv(x, s.constant(16, 16, 3, 3), **SAME), s.constant(16, 16, 3, 3), **SAME)
    y = s.conv(s.add(x, inner), s.constant(1, 16, 3, 3), **SAME)
    schedule = s.schedule(y)
    assert all(not any(nest.inputs[0].strides) for nest in nests(schedule)), "only fills"
    assert schedule.scratch.size < 3 * (10 * 9 + 1) * 16 * 4
    (got,) = s.run(tmp_path, TARGET, y)
    np.testing.assert_allclose(got, s.values[y], atol=0.01)

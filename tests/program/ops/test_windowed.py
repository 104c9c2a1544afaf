"""Windowed ops, as compiled and in the reference, against loops over their definitions."""

from itertools import product

import numpy as np
import pytest

from tests.program.sketch import Sketch


@pytest.fixture(autouse=True)
def _avx2(needs_cpu):
    needs_cpu("x86_64-avx2")


def pairs(shape, taps, strides, dilations, pads, size):
    """Each place of the result with each tap, and the place in x where that stands, if any."""
    for place, tap in product(np.ndindex(shape), np.ndindex(taps)):
        at = np.multiply(place, strides) + np.multiply(tap, dilations) - pads[: len(taps)]
        if ((at >= 0) & (at < size)).all():
            yield (..., *place), (..., *tap), (..., *at)


def dense(w, group):
    """Grouped weights with zeros between the groups."""
    whole = np.zeros((group, len(w) // group, group, *w.shape[1:]))
    whole[range(group), :, range(group)] = w.reshape(group, -1, *w.shape[1:])
    return whole.reshape(len(w), -1, *w.shape[2:])


def check(tmp_path, sketch, y, expected):
    np.testing.assert_allclose(sketch.values[y], expected, atol=1e-12, strict=True)
    np.testing.assert_allclose(*sketch.run(tmp_path, "x86_64-avx2", y), expected, atol=2e-5)


WINDOWS = [
    # x, weights, group, strides, dilations, pads
    ((1, 3, 7, 8), (9, 3, 3, 3), 1, (1, 1), (1, 1), (1, 1, 1, 1)),
    ((2, 4, 8, 7), (6, 2, 2, 3), 2, (2, 3), (1, 2), (0, 2, 1, 0)),
    ((1, 19, 2, 13), (19, 1, 5, 5), 19, (2, 1), (1, 1), (2, 2, 2, 2)),
    ((1, 4, 6, 6), (8, 1, 3, 3), 4, (1, 2), (2, 1), (2, 0, 2, 1)),
    ((1, 8, 5, 5), (16, 8, 1, 1), 1, (2, 2), (1, 1), (0, 0, 0, 0)),
    ((1, 1, 70), (1, 1, 33), 1, (2,), (1,), (4, 0)),
    ((1, 2, 3, 4, 5), (3, 2, 2, 2, 2), 1, (1, 2, 2), (1, 1, 1), (0, 1, 0, 1, 0, 0)),
]


@pytest.mark.parametrize("weights", ["constant", "input"])
@pytest.mark.parametrize(("shape", "filters", "group", "strides", "dilations", "pads"), WINDOWS)
def test_a_convolution_and_its_transpose(
    tmp_path, weights, shape, filters, group, strides, dilations, pads
):
    s, keys = Sketch(), {"group": group, "strides": strides, "dilations": dilations, "pads": pads}
    x, w, bias = s.input(*shape), getattr(s, weights)(*filters), s.constant(filters[0])
    y = s.conv(x, w, bias, **keys)
    rank, whole = len(strides), dense(s.values[w], group)
    reach = (np.array(filters[2:]) - 1) * dilations + 1
    places, left = np.divmod(np.add(pads[:rank], pads[rank:]) + shape[2:] - reach, strides)
    meetings = list(pairs(tuple(places + 1), filters[2:], strides, dilations, pads, shape[2:]))
    forward = np.zeros((shape[0], filters[0], *places + 1))
    for place, tap, at in meetings:
        forward[place] += s.values[x][at] @ whole[tap].T
    check(tmp_path, s, y, forward + s.values[bias].reshape(-1, *[1] * rank))

    z, backward = s.input(*forward.shape), np.zeros(shape)
    for place, tap, at in meetings:
        backward[at] += s.values[z][place] @ whole[tap]
    check(tmp_path, s, s.conv_transpose(z, w, output_padding=left.tolist(), **keys), backward)


@pytest.mark.parametrize(
    ("size", "keys", "result"),
    [
        # The end gets the odd element of padding.
        (4, {"auto_pad": "same_upper"}, [321, 43]),
        (4, {"auto_pad": "same_lower"}, [210, 432]),
        (5, {"auto_pad": "same"}, [210, 432, 54]),
        (4, {"auto_pad": "valid"}, [321]),
    ],
)
def test_automatic_padding(tmp_path, size, keys, result):
    s = Sketch()
    y = s.conv(
        s.input(values=[[range(1, size + 1)]]),
        s.constant(values=[[[1, 10, 100]]]),
        strides=2,
        **keys,
    )
    check(tmp_path, s, y, np.array([[result]], float))


@pytest.mark.parametrize(
    ("op", "size", "keys", "result"),
    [
        ("max_pool", 6, {}, [-1, -3]),
        ("max_pool", 6, {"ceil_mode": True}, [-1, -3, -5]),
        ("max_pool", 5, {"ceil_mode": True}, [-1, -3]),
        ("max_pool", 5, {"pads": 1}, [-1, -2, -4]),
        # A window may not start in the padding at the end.
        ("max_pool", 4, {"ceil_mode": True, "pads": [0, 2]}, [-1, -3]),
        ("average_pool", 5, {"pads": 1}, [-1.5, -3, -4.5]),
        ("average_pool", 5, {"pads": 1, "count_include_pad": True}, [-1, -3, -3]),
        ("average_pool", 4, {"auto_pad": "same_upper"}, [-2, -3.5]),
        ("average_pool", 4, {"auto_pad": "same_upper", "count_include_pad": True}, [-2, -7 / 3]),
        ("average_pool", 4, {"pads": 1, "ceil_mode": True}, [-1.5, -3, -4]),
        # What lies beyond the pads never counts.
        (
            "average_pool",
            4,
            {"pads": 1, "ceil_mode": True, "count_include_pad": True},
            [-1, -3, -2],
        ),
    ],
)
def test_the_edges_of_a_pooling(tmp_path, op, size, keys, result):
    s = Sketch()
    x = s.input(values=[[-np.arange(1, size + 1)]])
    check(
        tmp_path,
        s,
        getattr(s, op)(x, kernel_shape=3, strides=2, **keys),
        np.array([[result]], float),
    )


@pytest.mark.parametrize(
    ("keys", "result"),
    [
        ({"sizes": [6]}, [0, 0, 6, 6, 12, 12]),
        ({"sizes": [2]}, [0, 12]),
        (
            {"sizes": [4], "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"},
            [0, 0, 6, 12],
        ),
        ({"sizes": [6], "mode": "linear"}, [0, 1.5, 4.5, 7.5, 10.5, 12]),
        (
            {"sizes": [4], "mode": "linear", "coordinate_transformation_mode": "align_corners"},
            [0, 4, 8, 12],
        ),
        ({"sizes": [4], "mode": "linear", "scales": [1.5]}, [0, 3, 7, 11]),
    ],
)
def test_resizing(tmp_path, keys, result):
    s = Sketch()
    check(tmp_path, s, s.resize(s.input(values=[0, 6, 12]), **keys), np.array(result, float))

"""Layouts agree with numpy's views."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from orchestrator.ir.strides import Layout, merge_axes

MEMORY = np.arange(4096)


def elements(layout):
    return as_strided(MEMORY, layout.shape, [each * MEMORY.itemsize for each in layout.strides])


def random_layout(random):
    shape = tuple(random.choice([1, 2, 3, 4], random.integers(1, 5)).tolist())
    padded = Layout.tight(tuple(size + int(random.random() < 0.2) for size in shape))
    order = random.permutation(len(shape)) if random.random() < 0.4 else range(len(shape))
    return Layout(shape, padded.strides).transposed(list(order))


def test_merging_axes_keeps_the_order_of_the_elements():
    random = np.random.default_rng(0)
    for layout in (random_layout(random) for _ in range(200)):
        (merged,) = merge_axes([layout])
        assert elements(merged).ravel().tolist() == elements(layout).ravel().tolist()
    assert merge_axes([Layout.tight((2, 1, 3, 4))]) == [Layout((24,), (1,))]


def test_a_reshape_is_a_view_just_where_numpys_is():
    random, outcomes = np.random.default_rng(1), set()
    for layout in (random_layout(random) for _ in range(400)):
        shape = tuple(random.permutation(layout.shape).tolist())
        theirs, ours = elements(layout).reshape(shape), layout.reshaped(shape)
        assert (ours is not None) == np.shares_memory(theirs, MEMORY), (layout, shape)
        assert ours is None or elements(ours).tolist() == theirs.tolist()
        outcomes.add(ours is None)
    assert outcomes == {True, False}

"""A quantised layer is one call from bytes to bytes."""

import numpy as np
import pytest

from orchestrator.dtypes import DType
from orchestrator.ir.matmul import Matmul
from orchestrator.program.passes.pipeline import schedule_program
from orchestrator.program.schedule import calls_of
from tests.program.quantized_networks import Network
from tests.support import describe_programs


def computations(folder, network, output):
    """The products, and the loop nests other than those that fill a border."""
    (program,) = describe_programs(folder, "cortex-m4", {"p": network.program(output)}).programs
    work = [call.computation for call in calls_of(schedule_program(program).body)]
    nests = [each for each in work if not isinstance(each, Matmul)]
    return (
        [each for each in work if isinstance(each, Matmul)],
        [nest for nest in nests if any(any(each.strides) for each in nest.inputs)],
    )


@pytest.mark.parametrize("form", ["fixed", "float"])
@pytest.mark.parametrize("is_nhwc", [True, False], ids=["nhwc", "nchw"])
def test_layers_write_bytes_straight_into_the_next_ones_padding(tmp_path, form, is_nhwc):
    network = Network(1, 6, 6, 6, form=form, is_nhwc=is_nhwc)
    y = network.conv("x", 8, 1)
    y = network.conv(y, 8, 3, group=8, strides=2)
    y = network.conv(y, 12, 3, group=2)
    y = network.conv(y, 24, 3, group=12)
    y = network.dense(network.conv(y, 5, 3, strides=3), 4)
    products, nests = computations(tmp_path, network, y)
    assert len(products) == 6
    # Only an input with the channels first is copied.
    assert len(nests) <= (not is_nhwc)
    for each in products:
        assert [m.dtype for m in (each.a, each.b, each.c)] == [DType.I8] * 3
        assert each.accumulator is DType.I32 and len(each.addends) == 1 and each.epilogue
        assert each.b.is_packable and not each.b.is_shared
        assert each.alpha == 1 and not each.sparsity


def test_a_table_between_convolutions_keeps_the_channels_last(tmp_path):
    network = Network(1, 6, 6, 6, is_nhwc=False)
    table = network.constant("table", np.arange(256) * 3, np.int8)
    y = network.conv(network.step("gather", table, network.conv("x", 8, 1)), 8, 3, strides=6)
    products, copies = computations(tmp_path, network, y)
    assert len(products) == 2 and not copies


def test_a_clamp_and_a_cast_join(tmp_path):
    network = Network(1, 16)
    y = network.step("cast", network.step("clip", network.dense("x", 8), min=0, max=99), dtype="u8")
    (product,), nests = computations(tmp_path, network, y)
    assert product.c.dtype is DType.U8 and not nests


def test_a_residual_add_is_one_loop_of_its_own(tmp_path):
    network = Network(1, 16)
    y = network.residual_add(network.dense("x", 16), "x")
    (product,), (nest,) = computations(tmp_path, network, y)
    assert {each.dtype for each in (product.c, *nest.accesses)} == {DType.I8}

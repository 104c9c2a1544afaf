"""int8's tiles cover their sums, their layouts are as described, and small cores stay quick."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from orchestrator.dtypes import DType
from orchestrator.ir.matmul import Groups, Matrix
from orchestrator.ir.packing import Packing, Panels
from orchestrator.options import Options
from orchestrator.planner.tiles.dot_product import DotProductTile
from orchestrator.target import catalog
from orchestrator.verify.counting.calls import count_calls
from orchestrator.verify.counting.counters import counter_for
from tests.planner.plans import all_plans, plan_kernel
from tests.program.quantized_networks import Network
from tests.support import build_programs
from tests.verify.tamper import verify

WITH_DOT_PRODUCTS = (
    "x86_64-avx512vnni",
    "x86_64-sse2",
    "aarch64-dotprod",
    "cortex-m55",
    "cortex-m4",
)


@pytest.mark.parametrize("name", WITH_DOT_PRODUCTS)
def test_each_element_gets_each_term_where_the_last_step_moves_back(name):
    facts, depth = catalog.load(name).facts, 67
    shape = {"dtype": "i8", "m": 3, "n": 19, "k": depth}
    plans = [
        p for key in ("packed_b", "trans_b") for p in all_plans(shape | {key: True}, None, facts)
    ]
    bands = [band for plan in plans for strip in plan.strips for band in strip.bands]
    tiles = {band.tile for band in bands if isinstance(band.tile, DotProductTile)}
    assert tiles
    for tile in tiles:
        cells = {(m, n) for m in range(tile.rows) for n in range(tile.columns)}
        terms = Counter(p for step in tile.steps(depth) for lanes in step for p in lanes if p)
        assert set(terms) == {(*cell, k) for cell in cells for k in range(depth)}, tile
        assert all(len({terms[*cell, k] for k in range(depth)}) == 1 for cell in cells), tile
        assert tile.accumulators == len(next(tile.steps(depth))), tile
        assert tile.result_vectors == len(tile.results()), tile


def test_a_panel_in_groups_has_its_sums_first_and_zeros_before_the_end_of_each_run():
    source, groups = Matrix("b", DType.I8, (0, 1, 2)), Groups(2, has_sums=True)
    target = replace(source, strides=(0, groups.column_bytes(6, 3), 0), groups=groups)
    packing = Packing(source, target, (), 6, (Panels(2, 1),), width=1, run=3)
    packed = packing.apply(np.int8([[1, -1], [2, -2], [3, -3], [4, -4], [5, -5], [6, -6]]))
    assert packed[:8].view("<i4").tolist() == [128 * 21, -128 * 21]
    assert packed[8:].tolist() == [1, 2, -1, -2, 0, 3, 0, -3, 4, 5, -4, -5, 0, 6, 0, -6]
    assert packing.count == packed.size


def test_every_packing_fits_the_size_in_the_header():
    for name in WITH_DOT_PRODUCTS:
        for k in range(1, 35):
            spec = {"dtype": "i8", "m": 2, "n": 4, "k": k, "packed_b": True}
            packing = plan_kernel(spec, Options(), catalog.load(name).facts).packing
            assert packing.count <= 4 * Groups.most_column_bytes(k), (name, k)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "most"), [("cortex-m0plus", 5.2), ("cortex-m4", 1.75), ("cortex-m55", 0.3)]
)
def test_instructions_for_each_multiply_add_of_a_network(tmp_path, name, most):
    """A convolution, a depthwise one and a pointwise one, with their padding and requantisation."""
    net = Network(1, 8, 8, 16, is_nhwc=True)
    y = net.conv(net.conv(net.conv("x", 32, 3), 32, 3, group=32), 32, 1)
    folder, made = build_programs(tmp_path, name, {"net": net.program(y)})
    count = count_calls(folder, verify(folder, made), counter_for(catalog.load(name)), {})["net"]
    assert count.instructions / (8 * 8 * 32 * (144 + 9 + 32)) < most

"""Each tile's lanes compute its part of C, and the planner's formulas agree with those lanes."""

import random
from collections import Counter

import pytest

from orchestrator.planner.tiles.base import Tile
from orchestrator.planner.tiles.dot_product import DotProductTile
from orchestrator.target import catalog
from tests.codegen.random_kernels import random_options, random_spec
from tests.planner.plans import all_plans


@pytest.fixture(scope="module")
def tiles():
    draw, found = random.Random(0), {}
    for name in ("x86_64-avx2", "x86_64-avx512", "aarch64-neon") * 25:
        for plan in all_plans(random_spec(draw), random_options(draw), catalog.load(name).facts):
            found |= dict.fromkeys(band.tile for strip in plan.strips for band in strip.bands)
    for m, n, k in ((9, 3, 5), (7, 4, 2)):
        for plan in all_plans({"m": m, "n": n, "k": k}, None, catalog.load("x86_64-avx2").facts):
            found |= dict.fromkeys(band.tile for band in plan.strips[0].bands)
    # test_int8.py has the one that is missing.
    assert {type(each) for each in found} == set(Tile.__subclasses__()) - {DotProductTile}
    return list(found)


def test_each_element_of_a_tile_gets_each_term(tiles):
    depth = 5
    for tile in tiles:
        cells = {(m, n) for m in range(tile.rows) for n in range(tile.columns)}
        assert {point[:2] for lanes in tile.results() for point in lanes if point} == cells, tile
        # A vector may repeat some of another's elements, but then with all of their terms.
        terms = Counter(p for step in tile.steps(depth) for lanes in step for p in lanes if p)
        assert set(terms) == {(*cell, k) for cell in cells for k in range(depth)}, tile
        assert all(len({terms[*cell, k] for k in range(depth)}) == 1 for cell in cells), tile


def test_the_counts_of_vectors_are_those_of_the_lanes(tiles):
    for tile in tiles:
        step = next(tile.steps(tile.k_lanes))
        assert tile.accumulators == len(step), tile
        assert tile.result_vectors == len(tile.results()), tile
        of_b = {tuple(point and point[1:] for point in lanes) for lanes in step}
        # The last vector of a flat tile may be a shorter copy of another.
        assert tile.b_vectors <= len(of_b) <= tile.b_vectors + (tile.kind == "narrow"), tile

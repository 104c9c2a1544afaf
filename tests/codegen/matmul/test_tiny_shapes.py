"""Rows narrower than a vector, where the shuffles decide the speed."""

import itertools
import re

import pytest

from orchestrator.options import Options
from orchestrator.planner.tiles.paired import PairedTile
from orchestrator.target import catalog
from tests.codegen.matmul.test_answers import gemm, run
from tests.codegen.matmul.test_instructions import listing
from tests.planner.plans import choose

SHUFFLE = re.compile(r"\bv(shuf|perm|unpck)\w+|\bv(broadcasts[sd]|movs[lh]dup) [xy]mm\d+, [xy]mm\d")


def is_paired(plan):
    return isinstance(plan.main_tile, PairedTile)


@pytest.fixture
def avx2(needs_cpu):
    needs_cpu("x86_64-avx2")
    return catalog.load("x86_64-avx2")


def test_rows_in_pairs_are_right_at_every_edge(tmp_path, avx2, monkeypatch):
    choose(monkeypatch, is_paired)
    extras = itertools.cycle([{}, {"beta": 2, "lda": 11}, {"bias": True, "activation": "sigmoid"}])
    shapes = itertools.product((2, 13, "runtime"), (3, 4), (2, 3, 4, 9))
    specs = [gemm(m=m, n=n, k=k, **keys) for (m, n, k), keys in zip(shapes, extras, strict=False)]
    run(tmp_path, avx2, [(spec, Options()) for spec in specs])


def test_one_or_two_columns_are_right_at_every_edge(tmp_path, avx2):
    shapes = itertools.product(("f32", "f64", "i32"), (5, 32, "runtime"), ((2, 2), (1, 2), (1, 3)))
    run(tmp_path, avx2, [(gemm(dtype=t, m=m, n=n, k=k), Options()) for t, m, (n, k) in shapes])


def test_two_columns_take_no_shuffle_and_no_loop(tmp_path, monkeypatch):
    choose(monkeypatch, lambda plan: plan.strategy == "narrow")
    code = listing(tmp_path, "x86_64-avx2", {"m": 32, "n": 2, "k": 2})
    assert code.count("vmovsldup") == code.count("vmovshdup") == 8
    assert not SHUFFLE.search(code)
    assert "jne" not in code


def test_the_rows_of_three_columns_do_not_cross_halves(tmp_path, monkeypatch):
    choose(monkeypatch, lambda plan: is_paired(plan) and plan.main_tile.keeps_b)
    code = listing(tmp_path, "x86_64-avx2", {"m": 64, "n": 3, "k": 3})
    assert code.count("vpermps") <= 3  # For the rows of b, once.


def test_a_narrow_last_vector_shares_the_wide_one_s_broadcast(tmp_path):
    options = {"gemm_tile_size": "2:1:4*vectwidth"}
    code = listing(tmp_path, "x86_64-avx2", {"m": 2, "n": 26, "k": 5}, options)
    assert "vbroadcastss" in code
    assert not re.search(r"vbroadcastss ymm\d+, xmm", code)

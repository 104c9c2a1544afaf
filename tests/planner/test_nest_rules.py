"""The rules by which a reduction is planned."""

import pytest

from orchestrator.kernels.lowering import lower_reduce
from orchestrator.kernels.reduce import Reduce
from orchestrator.options import Options
from orchestrator.planner.loop_nest import plan_nest
from orchestrator.target import catalog


def planned(shape, axis, fn="sum", target="x86_64-avx2", **options):
    nest = lower_reduce(Reduce(shape=shape, axes=[axis], fn=fn))
    return plan_nest(nest, Options(**options), catalog.load(target).facts)


@pytest.mark.parametrize(
    ("shape", "axis", "fn", "text"),
    [
        ([64], 0, "sum", "written out: i0"),
        ([64, 3], 0, "sum", "folded-rows=16"),
        ([16, 5], 1, "sum", "rows-in-a-vector=2"),
        ([64, 3], 1, "sum", "3 terms at a time"),
        ([1000], 0, "max", "2 terms at a time"),
    ],
)
def test_the_text_shows_each_choice(shape, axis, fn, text):
    assert text in "\n".join(planned(shape, axis, fn).describe_loops())


def test_only_short_loops_are_written_out_and_the_inner_ones_first():
    assert planned([8, 8], 0).written_out == (0, 1)
    assert planned([1000, 16], 1).written_out == (1,)
    assert planned([2, 1000], 1).written_out == ()


@pytest.mark.parametrize("choice", [{"optimize_for_size": True}, {"target": "cortex-m4"}])
def test_no_loop_is_written_out_where_code_size_counts(choice):
    assert planned([8, 8], 0, **choice).written_out == ()


@pytest.mark.parametrize("options", [{"bit_exact": True}, {"min_vectorization_width": 2}])
def test_options_that_forbid_folding_rows(options):
    assert planned([64, 3], 0, **options).folded_rows == 1


def test_rows_that_fill_their_vectors_or_are_few_are_not_folded():
    assert planned([64, 16], 0).folded_rows == planned([8, 7], 0).folded_rows == 1

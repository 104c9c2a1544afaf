import numpy as np
import pytest

from orchestrator.kernels.spec import dump_spec, load_spec
from orchestrator.reference.kernels import expect


def gemm(**keys):
    return load_spec({"op": "gemm", "m": 2, "n": 3, "k": 4, **keys})


@pytest.mark.parametrize(
    ("keys", "blamed"),
    [
        ({"lda": 3}, "lda"),
        ({"layout": "col", "trans_b": True, "ldb": 2}, "ldb"),
        ({"batch": 2, "stride_c": 5}, "stride_c"),
        ({"batch": "runtime", "stride_c": 0}, "stride_c"),
        ({"dtype": "i32", "alpha": 0.5}, "alpha"),
        ({"dtype": "i32", "activation": "tanh"}, "activation"),
        ({"alpha": 1e300}, "alpha"),
        ({"m": "runtime", "n": "runtime"}, "n"),
        ({"n": "runtime", "packed_b": True}, "n"),
        ({"batch": "runtime", "packed_b": True}, "batch"),
    ],
)
def test_a_mistake_names_its_key(keys, blamed):
    assert [mistake.key for mistake in gemm(**keys).mistakes()] == [blamed]


def test_results_may_lie_side_by_side():
    assert list(gemm(batch=2, ldc=6, stride_c=3).mistakes()) == []


def test_a_leading_dimension_limits_the_count():
    assert gemm(n="runtime", ldb=40, ldc=30).max_count == 30
    assert gemm(n="runtime").max_count is None


def test_a_shared_b_is_packed_once():
    assert gemm(packed_b=True, batch=5, ldb=9).packed_b_bytes == 5 * 3 * 4 * 4
    assert gemm(packed_b=True, batch=5, stride_b=0).packed_b_bytes == 3 * 4 * 4


def test_a_stored_spec_comes_back_whole():
    spec = gemm(m="runtime", bias=True, activation="gelu", alpha=0.1, layout="col")
    assert load_spec(dump_spec(spec)) == spec


def test_the_reference_follows_the_formula():
    spec = gemm(m=1, n=2, k=2, alpha=2, beta=-1, bias=True, activation="relu")
    inputs = {"a": [[[1, 2]]], "b": [[[3, 4], [5, 6]]], "c": [[[7, 80]]], "bias": [1, 2]}
    value, tolerance = expect(spec, {name: np.float32(each) for name, each in inputs.items()})
    assert spec.formula() == "c = relu(2 * a * b - c + bias)"
    assert value.tolist() == [[[20, 0]]]
    assert not tolerance.any()

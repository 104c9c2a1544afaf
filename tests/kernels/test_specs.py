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
        ({"dtype": "i8", "beta": 0.5}, "beta"),
        ({"dtype": "i8", "alpha": 1e300}, "alpha"),
        ({"dtype": "i8", "activation": "gelu"}, "activation"),
        ({"dtype": "i8", "k": 1 << 17}, "k"),
        ({"dtype": "i8", "alpha": -(1 << 15)}, "alpha"),
        ({"dtype": "i8", "m": 1, "n": 1 << 20, "batch": 65, "packed_b": True}, "packed_b"),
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


def test_i8_is_refused_only_where_the_product_could_overflow():
    for keys in ({"k": 131071}, {"k": 4, "alpha": 32767}, {"k": 1 << 20, "alpha": 0}):
        assert list(gemm(dtype="i8", **keys).mistakes()) == []
    [mistake] = load_spec({"op": "gemv", "dtype": "i8", "m": 1, "k": 131072}).mistakes()
    assert "at most 131071 for i8" in str(mistake)


def test_only_the_factors_are_i8():
    spec = gemm(dtype="i8", bias=True)
    assert [each.dtype for each in spec.operands()] == ["i8", "i8", "i32", "i32"]
    with pytest.raises(ValueError, match="or i32, got"):
        load_spec({"op": "reduce", "dtype": "i8", "shape": [4], "fn": "sum"})


def test_the_reference_for_i8_neither_rounds_nor_saturates():
    spec = gemm(dtype="i8", m=1, n=2, k=131071, bias=True)
    a, b = np.full((1, 1, spec.k), -128, np.int8), np.int8([[[-128, 127]] * spec.k])
    value, _ = expect(spec, {"a": a, "b": b, "bias": np.int32([16384, 1])})
    assert value.tolist() == [[[-(2**31), -128 * 127 * 131071 + 1]]]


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

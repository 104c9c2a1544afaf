"""The reference works in blocks, and gives what numpy gives for whole operands."""

import numpy as np
import pytest

from orchestrator.dtypes import DType
from orchestrator.ir.strides import tight_strides
from orchestrator.kernels.operand import Operand
from orchestrator.kernels.spec import load_spec
from orchestrator.reference.bit_exact import expect_in_order
from orchestrator.reference.blocks import blocks
from orchestrator.reference.kernels import Expectation, expect
from orchestrator.verify.cases.operands import wrong_element


def draw(spec):
    random = np.random.default_rng(0)
    return {each.name: random.standard_normal(each.shape, np.float32) for each in spec.operands()}


@pytest.mark.parametrize("most", [0, 1, 4, 5, 11, 60, 999])
def test_blocks_take_each_element_once_in_order(most):
    numbers = np.arange(60).reshape(3, 4, 5)
    parts = [numbers[block].ravel() for block in blocks(numbers.shape, most)]
    assert np.concatenate(parts).tolist() == list(range(60))
    assert max(map(len, parts)) <= max(most, 1)


def test_a_product_of_many_blocks():
    keys = {"m": 520, "n": 530, "k": 540, "batch": 2, "alpha": 0.5, "beta": 2, "bias": True}
    spec = load_spec({"op": "gemm"} | keys)
    a, b, bias, c = (each.astype(float) for each in draw(spec).values())
    value, tolerance = expect(spec, draw(spec))
    np.testing.assert_allclose(value, 0.5 * a @ b + 2 * c + bias, atol=1e-10)
    size = 0.5 * abs(a) @ abs(b) + 2 * abs(c) + abs(bias)
    np.testing.assert_allclose(tolerance, (540 + 4) * 2.0**-23 * size)


@pytest.mark.parametrize("axes", [(0,), (1,), (0, 2), (0, 1, 2)])
def test_a_sum_of_many_blocks_keeps_its_order(axes):
    spec = load_spec({"op": "reduce", "fn": "sum", "shape": [3, 700, 900], "axes": axes})
    x = draw(spec)["x"]
    np.testing.assert_allclose(expect(spec, {"x": x}).value, x.sum(axes, float), atol=1e-8)
    rows = np.moveaxis(x, axes, range(-len(axes), 0)).reshape(-1, spec.terms)
    parts, _ = expect_in_order(spec, {"x": x})
    found = np.concatenate([part.value.ravel() for _, part in parts])
    np.testing.assert_array_equal(found, rows.cumsum(1)[:, -1])


def test_wrong_elements_are_found_and_counted_in_all_blocks():
    shape = (900, 1000)
    actual = np.zeros(shape, np.float32)
    actual[400, 7] = actual[899, 999] = 1
    zeros = Expectation(np.zeros(shape), np.zeros(()))
    found = wrong_element(Operand(shape, tight_strides(shape), "y", DType.F32), actual, zeros)
    assert found == "y[400][7] is 1.0, expected 0.0; 2 of 900000 elements are wrong"

"""What is wrong with a quantised model is said clearly, with the operator's name."""

import numpy as np
import pytest

from orchestrator.errors import UsageError
from orchestrator.fields import Mistake
from tests.program.importers.tflite.cases import window
from tests.program.importers.tflite.making import build_models, graph_of, options, refusal, schema
from tests.program.importers.tflite.micro import QuantizedWriter, scaled
from tests.program.importers.tflite.quantized_cases import CASES, PROBABILITIES
from tests.program.importers.tflite.test_mistakes import corruptions

GOOD = scaled(0.5)


def dense(x=GOOD, weights=GOOD, y=GOOD, bias=0, terms=4, activation="NONE"):
    def write(w):
        inputs = w.input(1, terms, **x), w.stored(np.full((3, terms), 127), weights)
        keys = options("FullyConnected", fusedActivationFunction=activation)
        return w.result("FULLY_CONNECTED", *inputs, [bias] * 3, fields=y, options=keys)

    return write


def softmax(classes=4, y=PROBABILITIES, beta=1):
    keys = options("Softmax", beta=beta)
    return lambda w: w.result("SOFTMAX", w.input(classes, **GOOD), fields=y, options=keys)


def joined(w):
    x, keys = w.input(2, **GOOD), options("Concatenation")
    return w.result("CONCATENATION", x, w.input(2, **scaled(0.25)), options=keys)


def pooled(w):
    keys = window("Pool2D", "VALID", (1, 1), filterHeight=1024, filterWidth=512)
    return w.result("AVERAGE_POOL_2D", w.input(1, 1024, 512, 1, **GOOD), options=keys)


@pytest.mark.parametrize(
    ("write", "wanted"),
    [
        (dense(x=scaled(0.5, dtype="int16")), "tensors of int16 × 1"),
        (dense(*[scaled(0.5, 128, dtype="uint8")] * 3), "expected int8 as input 0, got uint8"),
        (dense(x={"dtype": "int8"}), "expected a scale for input 0"),
        (dense(x=scaled(-0.5)), "a finite scale above 0 for input 0, got -0.5"),
        (dense(y=scaled(np.nan)), "a finite scale above 0 for its result"),
        (dense(x=scaled([0.5] * 4, axis=1)), "one scale and one zero point for input 0"),
        (dense(y=scaled(0.5, 128)), "a zero point from -128 to 127 for its result, got 128"),
        (dense(weights=scaled([0.5] * 3, 3)), "weights with the zero point 0 as input 1, got 3"),
        (dense(weights=scaled([0.5, np.inf, 0.5])), "finite scales that are not negative"),
        (dense(weights=scaled([0.5, 0.5])), "1 or 3 scales for input 1, got 2"),
        (dense(weights=scaled([0.5] * 4, axis=1)), "the scales of input 1 along axis 0, got 1"),
        (dense(y=scaled(1e-20)), "scales whose ratio is below 2^30"),
        (dense(weights=scaled(0.5, 3), terms=40_000), "at most 33025 terms"),
        (dense(activation="TANH"), "a kind of RELU"),
        (softmax(y=GOOD), "the scale 1/256 and the zero point -128, got 0.5 and 0"),
        (softmax(classes=4096), "at most 4095 classes"),
        (softmax(beta=0), "beta times the input's scale"),
        (joined, "one scale and zero point for all its tensors, got 0.25 with 0 and 0.5 with 0"),
        (pooled, "at most 524287 terms"),
        (lambda w: w.result("SUM", w.input(9_000_000, **GOOD), [0]), "cannot overflow"),
        (lambda w: w.result("SIN", w.input(2, **GOOD)), "quantised SIN × 1"),
    ],
)
def test_what_is_refused(tmp_path, write, wanted):
    w = QuantizedWriter()
    message = refusal(w.finish(write(w)), tmp_path)
    assert wanted in message and "operator 0 " in message


@pytest.mark.parametrize("write", [dense(bias=2**31 - 1000), dense(terms=140_000)])
def test_a_sum_that_could_overflow_is_refused(tmp_path, write):
    w = QuantizedWriter()
    with pytest.raises(UsageError, match=r"i32 can hold, but operator 0 .* \(FULLY_CONNECTED\)"):
        build_models(tmp_path, {"net": w.finish(write(w))})


@pytest.mark.parametrize("name", CASES)
def test_a_corrupt_file_or_scale_is_a_mistake_or_another_model(tmp_path, name):
    w, random = QuantizedWriter(), np.random.default_rng(0)
    outputs = list(CASES[name](w))
    contents = list(corruptions(w.finish(*outputs), random, 4))
    for tensor in random.choice(w.graph.tensors, 6):
        scale, own = random.choice([1e-44, 1e-20, 1e-7, 1e4, 3e38]), tensor.quantization
        tensor.quantization = schema.QuantizationParametersT(scale=[scale], zeroPoint=[127])
        contents.append(w.finish(*outputs))
        tensor.quantization = own
    for content in contents:
        try:
            graph_of(content, tmp_path)
        except* Mistake:
            pass


def test_an_operator_without_an_int8_form_may_be_left_in_float(tmp_path):
    w = QuantizedWriter()
    with pytest.raises(ExceptionGroup) as caught:
        graph_of(w.finish(w.result("SQRT", w.input(2, **GOOD))), tmp_path)
    assert "denylisted_ops" in caught.value.exceptions[0].suggestion

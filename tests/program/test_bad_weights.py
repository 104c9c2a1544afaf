"""A weight that makes an output NaN or infinite for every input stops the build, and is named."""

import numpy as np
import pytest

from orchestrator.errors import UsageError
from orchestrator.recipe.load import load_recipes
from tests.program.importers.onnx.making import parse, save, weights
from tests.support import write_programs
from tests.verify.programs import program


def weights_with(value):
    w = weights(3, 3)
    w[1, 2] = value
    return w


def load(folder, made):
    return load_recipes([write_programs(folder, {"p": made})])


@pytest.mark.parametrize(
    ("steps", "w", "words"),
    [
        ([("y", "add", ["x", "w"])], weights_with(np.nan), "constants.w: .* w.1..2. is nan"),
        ([("y", "matmul", ["x", "w"])], weights_with(-np.inf), "w.1..2. is -inf"),
        (
            [("t", "transpose", ["w"]), ("y", "matmul", ["x", "t"])],
            weights_with(np.nan),
            "w.1..2. is",
        ),
        (
            [("t", "sqrt", ["w"]), ("y", "mul", ["x", "t"])],
            np.abs(weights_with(0)) - 1e-9,
            "t.1..2. is",
        ),
    ],
)
def test_in_steps(tmp_path, steps, w, words):
    with pytest.raises(UsageError, match=words):
        load(tmp_path, program([3, 3], *steps, w=w))


def test_in_a_model_the_initializer_is_named_though_it_is_folded(tmp_path):
    text = "(float[1,3] x) => (float[1,3] y) {t = Transpose(weight) y = MatMul(x, t)}"
    save(parse(text, weight=weights_with(np.nan)), tmp_path)
    with pytest.raises(UsageError, match=r"weight\[1\]\[2\] is nan, which spoils the output y"):
        load(tmp_path, {"onnx": "net.onnx"})


def test_a_nan_that_reaches_no_output_is_no_mistake(tmp_path):
    steps = ("s", "add", ["x", "w"]), ("y", "slice", ["s"], {"starts": [0], "ends": [1]})
    (recipe,) = load(
        tmp_path, program([3, 3], *steps, w=weights_with(np.nan), unused=weights_with(np.nan))
    )
    assert recipe.programs[0].graph.outputs == ("y",)

"""Integer sums that could overflow, stream, or take their weights at run time."""

import numpy as np
import pytest

from orchestrator.source.problems import SourceError
from tests.support import build_programs, describe_programs
from tests.verify.programs import program
from tests.verify.tamper import verify

HOST = "x86_64-sse2"
MOST = 2**31 - 1


def dense(w, b, zero_point=0):
    step = ("y", "matmul_integer", ["x", "w", "b"], {"zero_point": zero_point})
    return program([1, len(w)], step, dtype="i8", w=np.int8(w), b=np.int32(b))


def of_inputs(op, **shapes):
    inputs = {n: {"dtype": "i32" if n == "bias" else "i8", "shape": s} for n, s in shapes.items()}
    return {"inputs": inputs, "steps": {"y": {"op": op, "args": [*shapes]}}, "outputs": ["y"]}


def complaint(folder, written):
    with pytest.raises(SourceError) as caught:
        describe_programs(folder, HOST, {"p": written})
    (problem,) = caught.value.problems
    assert problem.suggestion
    return str(caught.value)


@pytest.mark.parametrize(
    ("zero_point", "last_bias", "beyond"),
    [(0, MOST - 128 * 128 - 127 * 3, 1), (127, -MOST - 1 + 255 * 3, -1), (-128, MOST - 255 * 3, 1)],
)
def test_the_limit_is_exact(tmp_path, zero_point, last_bias, beyond):
    w = [[1, -128], [1, 3]]
    describe_programs(tmp_path, HOST, {"p": dense(w, [0, last_bias], zero_point)})
    message = complaint(tmp_path, dense(w, [0, last_bias + beyond], zero_point))
    reached = MOST + 1 if beyond > 0 else -MOST - 2
    assert f"step 'y' (matmul_integer) can reach {reached}" in message


def test_unknown_factors_count_by_their_type(tmp_path):
    longest = MOST // 128**2
    describe_programs(tmp_path, HOST, {"p": of_inputs("matmul_integer", a=[longest], b=[longest])})
    too_long = of_inputs("conv_integer", x=[1, longest + 1, 1], w=[1, longest + 1, 1])
    assert "can reach 2147483648" in complaint(tmp_path, too_long)
    unknown_bias = of_inputs("matmul_integer", a=[2], b=[2, 2], bias=[2])
    assert "expected a constant bias" in complaint(tmp_path, unknown_bias)


def test_a_sum_that_fits_is_right_although_its_partial_sums_wrap(tmp_path):
    # With this zero point no term is positive. Their sum alone can be below the least i32.
    w = np.ones((140_000, 2)) * [127, 1]
    w[70_000:, 0] = 0
    written = dense(w, [MOST, -5], zero_point=127)
    assert verify(*build_programs(tmp_path, HOST, {"p": written})).verification.status == "passed"


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"weights": "runtime"}, "step 'y' (matmul_integer) has weights of i8"),
        (
            {"stream": "time", "inputs": {"x": {"dtype": "i8", "shape": ["time", 2]}}},
            "step 'y' (matmul_integer) is quantised",
        ),
        ({"inputs": {"x": {"dtype": "u8", "shape": [2]}}}, "expected args of i8, got u8"),
        ({"constants": {"w": np.int8([[1], [2]]), "b": np.int32([1, 2])}}, "of the shape [1]"),
    ],
)
def test_what_cannot_be_built_is_refused(tmp_path, keys, words):
    assert words in complaint(tmp_path, dense([[1], [2]], [3]) | keys)

import numpy as np
import pytest

from orchestrator.errors import OrchError
from orchestrator.recipe.load import load_recipes
from tests.program.linalg.programs import step
from tests.support import write_programs

CONSTANTS = {
    "ones": np.ones((3, 3)),
    "saddle": np.diag([1.0, -1, 1]),
    "subnormal": 1e-39 * np.eye(3),
    "shift": np.eye(3, k=-1),
    "ramp": np.tri(3).T,
}
SHAPES = {"square": [3, 3], "wide": [2, 3], "v": [3], "huge": [257, 257], "batch": [2, 3, 3]}


def complaint(folder, y, shapes=SHAPES, **keys):
    used = [name for name in CONSTANTS if name in y["args"]]
    program = {
        "inputs": {name: {"shape": shape} for name, shape in shapes.items()},
        "constants": {name: CONSTANTS[name].astype(np.float32) for name in used},
        "steps": {"y": y},
        "outputs": ["y"],
    }
    with pytest.raises(OrchError) as raised:
        load_recipes([write_programs(folder, {"p": program | keys})])
    return str(raised.value)


@pytest.mark.parametrize(
    ("y", "words"),
    [
        (step("cholesky", "wide"), "expected a square matrix, got [2, 3]"),
        (step("inv", "huge"), "expected at most 256 rows, got 257"),
        (step("solve", "square", "wide"), "transpose the second, and the result"),
        (step("solve", "square", 1), "expected 3 rows in the second arg, got []"),
        (step("solve", "square", "v", assume="pos"), "expected general or spd or lower or upper"),
        (step("solve_triangular", "square", "v"), "with assume: lower or upper"),
        (step("matmul", "wide", "square", symmetric=True), "a square result for symmetric"),
        (step("matmul", "v", "v", symmetric=True), "a square result for symmetric"),
        (step("solve", "ones", "v"), "expected a nonsingular matrix for solve, but ones is not"),
        (step("solve", "subnormal", "v", assume="spd"), "but subnormal is not, as far as f32"),
        (step("solve", "shift", "v", assume="lower"), "but shift is not"),
        (step("solve", "ramp", "v", assume="lower"), "but all are in the other one"),
        (step("solve", "batch", "wide"), "reshape the second to [2, 3, 1]"),
        (step("square", "v"), "a mul of x and x"),
        (step("cholesky", "saddle"), "expected a positive definite matrix for cholesky"),
    ],
)
def test_a_mistake_names_its_step_and_its_cause(tmp_path, y, words):
    text = complaint(tmp_path, y)
    assert words in text and "steps.y" in text


@pytest.mark.parametrize("y", [step("inv", "a"), step("matmul", "a", "a", symmetric=True)])
def test_a_stream_refuses_them_for_each_frame(tmp_path, y):
    text = complaint(tmp_path, y, {"a": ["time", 3, 3]}, stream="time")
    assert f"step 'y' ({y['op']})" in text


def test_a_cholesky_factor_is_no_upper_triangle(tmp_path):
    y = step("solve", "l", "v", assume="upper")
    text = complaint(tmp_path, y, steps={"l": step("cholesky", "square"), "y": y})
    assert "l is a cholesky, which is lower" in text


def test_a_number_is_no_initial_covariance(tmp_path):
    state = {"p": {"shape": [3, 3], "next": "y", "domain": "spd", "initial": 1}}
    text = complaint(tmp_path, step("add", "p", "square"), state=state)
    assert "state.p.initial" in text and "every element would be 1" in text

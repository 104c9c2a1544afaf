"""Tensors of several types in one program, and mistakes in the ops on images."""

import pytest
import yaml
from jsonschema import Draft202012Validator

from orchestrator.recipe.schema import recipe_schema


def recipe(*steps, constants="{}"):
    inputs = "{x: {shape: [1, 4, 5]}, d: {shape: [5], dtype: f64}, ids: {shape: [5], dtype: int64}}"
    lines = [f"inputs: {inputs}", f"constants: {constants}", "outputs: [y]", "steps:"]
    lines += (f"  {step}" for step in steps)
    return "programs:\n  net:\n" + "".join(f"    {line}\n" for line in lines)


def test_a_constant_takes_the_type_that_its_step_needs(load):
    text = recipe(
        "rows: {op: gather, args: [table, ids]}",
        "chosen: {op: gather, args: [x, places], axis: 2}",
        "wide: {op: mul, args: [d, scale]}",
        "y: {op: where, args: [mask, ids, big]}",
        constants="{table: [1, 123456789], places: [4, 0], scale: 0.1, mask: true, "
        "big: 9007199254740993}",
    )
    (program,) = load(text).programs
    found = {
        name: (each.dtype.name, each.tolist()) for name, each in program.graph.constants.items()
    }
    assert found == {
        "table": ("int64", [1, 123456789]),
        "places": ("int64", [4, 0]),
        "scale": ("float64", 0.1),
        "mask": ("bool", True),
        "big": ("int64", 2**53 + 1),
    }
    Draft202012Validator(recipe_schema()).validate(yaml.safe_load(text))


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ("{op: silu, args: [x]}", "a mul of x and sigmoid(x)"),
        ("{op: add, args: [ids, 9007199254740993]}", "expected a number below 2^53"),
        ("{op: add, args: [x, d]}", "in add of x f32 and d f64, expected args of one type"),
        ("{op: tanh, args: [ids]}", "expected args of f32 or f64, got i64"),
        ("{op: add, args: [ids, 0.5]}", "a whole number that i64 can hold"),
        ("{op: add, args: [ids, half]}", "whole numbers that i64 can hold, got 0.5"),
        ("{op: gather, args: [x, d]}", "expected indices of i8 or u8 or i32 or i64, got f64"),
        ("{op: where, args: [x, x, x]}", "expected a condition of bool"),
        ("{op: conv, args: [x, w]}", "expected weights for 4 channels in 1 groups"),
        ("{op: conv, args: [x, w], group: 4, dilations: 5}", "room for a window of 6, got 5"),
        ("{op: conv, args: [x, w], group: 4, strides: [1, 1]}", "for each of 1 axes, got 2"),
        ("{op: conv, args: [x, w], group: 4, pads: 1, auto_pad: same}", "both are given"),
        ("{op: conv, args: [x, x, x]}", "a bias of the shape [1]"),
        ("{op: conv, args: [d, d]}", "expected a batch, channels and 1 to 3 axes"),
        ("{op: conv_transpose, args: [x, w], pads: 9}", "at least one element"),
        ("{op: max_pool, args: [x], kernel_shape: 2, pads: 2}", "one has only padding"),
        ("{op: max_pool, args: [x], kernel_shape: 2, pads: 1000000000}", "less padding"),
        ("{op: pad, args: [x], pads: [1, 1]}", "expected 6 numbers, got 2"),
        ("{op: resize, args: [x], sizes: [9]}", "for each of 3 axes"),
        ("{op: einsum, args: [x, x], equation: 'ab,bc'}", "a letter for each axis"),
        ("{op: einsum, args: [x], equation: 'abc->d'}", "letters of the args"),
        ("{op: lstm, args: [x, w, w]}", "[4 * size, inputs]"),
        ("{op: group_norm, args: [x], num_groups: 3}", "a divisor of the 4 channels"),
    ],
)
def test_a_mistake_names_its_cause(problems, step, words):
    constants = "{half: 0.5, w: [[[1, 2]], [[1, 2]], [[1, 2]], [[1, 2]]]}"
    (problem,) = problems(recipe(f"y: {step}", constants=constants))
    assert words in str(problem)

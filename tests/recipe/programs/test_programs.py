import io
import pickle

import numpy as np
import pytest
import yaml
from jsonschema import Draft202012Validator

from orchestrator.program.inference import MAX_STEPS
from orchestrator.recipe.schema import recipe_schema
from tests.support import run_orch

WEIGHTS = np.arange(6, dtype=np.float32).reshape(3, 2) / 4


def recipe(*steps, constants="{}", outputs="[y]", more=""):
    """The steps start on line 6."""
    lines = ["inputs: {x: {shape: [2, 3]}}", f"constants: {constants}", "steps:"]
    lines += [*(f"  {step}" for step in steps), f"outputs: {outputs}", more]
    return "programs:\n  net:\n" + "".join(f"    {line}\n" for line in lines)


DENSE = recipe("y: {op: matmul, args: [x, w]}", constants="{w: w.npy}")


def saved(array, save=np.save):
    stream = io.BytesIO()
    save(stream, array)
    return stream.getvalue()


def test_steps_come_in_any_order_and_anything_may_be_an_output(load):
    text = recipe(
        "y: {op: Add, args: [h, -1e-2]}",
        "h: {op: matmul, args: [x, w]}",
        "scratch: {op: reduce, args: y, fn: max, axis: -1, keepdims: }",
        constants="{w: [1, 2, 3]}",
        outputs="[y, x, w, scratch]",
        more="cpp_class: ::a::B",
    )
    (program,) = load(text).programs
    assert [step.name for step in program.graph.steps] == ["h", "y", "scratch"]
    assert program.graph.steps[1].args == ("h", -0.01)
    assert [(port.identifier, str(port.tensor)) for port in program.results] == [
        *[("y", "f32[2]"), ("x_2", "f32[2, 3]"), ("w", "f32[3]"), ("scratch_2", "f32[1]")]
    ]
    Draft202012Validator(recipe_schema()).validate(yaml.safe_load(text))


def test_constants_may_be_infinite(load):
    text = recipe("y: {op: add, args: [x, m]}", constants="{m: [0, -.inf, .Inf], n: -inf}")
    (program,) = load(text).programs
    constants = {name: array.tolist() for name, array in program.graph.constants.items()}
    assert constants == {"m": [0, -np.inf, np.inf], "n": -np.inf}


def test_a_programs_options_lie_over_the_sets(load):
    text = recipe("y: {op: neg, args: x}", more="options: {fast_math: false}")
    loaded = load(text + "option_sets: {s: {fast_math: true, optimize_for_size: true}}")
    (program,) = loaded.build(loaded.targets[0], "s").programs
    assert program.options.given() == {"fast_math": False, "optimize_for_size": True}


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ("{op: matmul, args: [x, x]}", "x [2, 3] and x [2, 3], expected equal inner dimensions"),
        ("{op: matmul, args: [x, 2]}", "expected vectors or matrices"),
        ("{op: add, args: [x, c]}", "x [2, 3] and c [2], expected shapes that broadcast"),
        ("{op: add, args: [x]}", "expected 2 args for add, got 1"),
        ("{op: add, args: [x, xx]}", "did you mean 'x'"),
        ("{op: add, args: [x, [1]]}", "got a list"),
        ("{op: add, args: [x, 1e60]}", "a number that f32 can hold"),
        ("{op: add, args: [x, y]}", "y needs y"),
        ("{op: sigmod, args: [x]}", "did you mean 'sigmoid'"),
        ("{op: maximum, args: [x, 0]}", "did you mean 'max'"),
        ("{op: amax, args: [x]}", "op: reduce, fn: max"),
        ("{op: slice, args: [x], stop: [1]}", "did you mean 'ends'"),
        ("{op: transpose, args: [x], perm: [1, 0]}", "did you mean 'axes'"),
        ("{op: take, args: [x], indices: [0, 3], axis: 1}", "from -3 to 2, got 3"),
        ("{op: mean, args: [x]}", "op: reduce, fn: mean"),
        ("{args: [x]}", "expected a known op, got nothing"),
        ("relu", "expected a mapping"),
        ("{op: softmax, args: [x], axis: 2}", "expected an axis of [2, 3], got 2"),
        ("{op: concat, args: [x, x], axsi: 1}", "did you mean 'axis'"),
        ("{op: concat, args: [x, c]}", "differ only along axis 0"),
        ("{op: reduce, args: [x], fn: sum, axes: [1, -1]}", "each axis once"),
        ("{op: reduce, args: [x]}", "add fn"),
        ("{op: reshape, args: [x], shape: [4, -1]}", "a shape of 6 elements"),
        ("{op: reshape, args: [x], shape: [0, -1]}", "a shape of 6 elements"),
        ("{op: reshape, args: [x], shape: [6, 1, 1, 1, 1, 1, 1, 1, 1]}", "at most 8 dimensions"),
        ("{op: transpose, args: [x], axes: [0]}", "all 2 axes"),
        ("{op: slice, args: [x], starts: [2], ends: [2]}", "the slice is [0, 3]"),
        ("{op: slice, args: [x], starts: [0], ends: [1, 1]}", "1 in starts, 2 in ends"),
        ("{op: slice, args: [x], steps: [0]}", "other than 0"),
        ("{op: clip, args: [x]}", "expected the bounds"),
        ("{op: layer_norm, args: [c, c], epsilon: -1}", "not negative"),
    ],
)
def test_a_wrong_step_is_one_mistake_on_its_line(problems, step, words):
    text = recipe(f"y: {step}", "z: {op: neg, args: [y]}", constants="{c: [1, 2]}")
    (problem,) = problems(text)
    assert problem.line == 6
    assert words in str(problem)


def test_all_mistakes_come_at_once(problems):
    text = recipe(
        "a: {op: neg, args: [b]}",
        "b: {op: neg, args: [a]}",
        "y: {op: matmul, args: [x, x]}",
        "x: {op: neg, args: [y]}",
        "class: {op: neg, args: [y]}",
        constants="{w: gone.npy, v: [[1], [1, 2]]}",
        outputs="[y, y, q]",
        more="cpp_class: a::3d",
    )
    found = problems(text)
    assert [problem.line for problem in found] == [4, 4, 6, 8, 9, 10, 11, 11, 12]
    assert "a needs b needs a" in found[2].message


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ("{x: {shape: [2], dtype: f16}}", "f32 or f64 or i8"),
        ("{x: {shape: [2], dtype: i32, domain: [0, 0.5]}}", "whole numbers that i32 can hold"),
        ("{x: {shape: [2], dtype: u8, domain: [0, 256]}}", "whole numbers that u8 can hold"),
        ("{x: {shape: [0]}}", "from 1 to"),
        ("{x: {shape: [65536, 65536]}}", "at most 1073741824 bytes"),
        ("{x: [2, 3]}", "expected a mapping"),
    ],
)
def test_wrong_inputs(problems, inputs, words):
    (problem,) = problems(f"programs: {{net: {{inputs: {inputs}, outputs: x}}}}")
    assert words in str(problem)


@pytest.mark.parametrize(
    "array",
    [
        WEIGHTS,
        np.asfortranarray(WEIGHTS),
        WEIGHTS.astype(">f4"),
        np.asfortranarray(WEIGHTS.astype(">f8")),
        WEIGHTS.astype(np.float16),
    ],
)
def test_weights_mean_the_same_however_they_were_saved(write, load, array):
    write(saved(array), "w.npy")
    loaded = load(DENSE)
    found = loaded.programs[0].graph.constants["w"]
    assert found.flags.c_contiguous
    assert found.tobytes() == WEIGHTS.tobytes()
    assert len(loaded.notes) == (array.itemsize != 4)


def test_converted_weights_get_a_note_on_stderr(write):
    write(saved(WEIGHTS.astype(np.float64)), "w.npy")
    result = run_orch("check", write(DENSE))
    assert "ok, 1 program" in result.stdout
    assert "demo.yaml:4: converted w.npy from float64 to float32" in result.stderr


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (saved(WEIGHTS)[:-1], "24 bytes for float32[3, 2]"),
        (saved(WEIGHTS)[:30], "truncated"),
        (b"", "truncated"),
        (saved(WEIGHTS) * 2, "more than one array"),
        (saved(WEIGHTS).replace(b"(3, 2)", b"((3, 2"), "damaged"),
        (saved(np.array([{}, None])), "pickled"),
        (pickle.dumps(WEIGHTS), "a pickle"),
        (saved(WEIGHTS, np.savez), ".npz"),
        (saved(WEIGHTS * 1j), "complex"),
        (saved(np.zeros((3, 0))), "at least one element"),
        (saved(np.full((3, 2), 1e300)), "that f32 can hold"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_weights_file_is_one_mistake_on_its_line(write, problems, content, words):
    write(content, "w.npy")
    (problem,) = problems(DENSE)
    assert problem.line == 4
    assert words in problem.message


def chain(length):
    steps = [f"s{i}: {{op: neg, args: s{i + 1}}}" for i in range(length - 1)]
    return recipe(*steps, f"s{length - 1}: {{op: neg, args: x}}", outputs="s0")


@pytest.mark.slow
def test_the_longest_chain_may_be_written_backwards(load, problems):
    assert load(chain(MAX_STEPS)).programs[0].graph.steps[-1].name == "s0"
    (problem,) = problems(chain(MAX_STEPS + 1))
    assert f"at most {MAX_STEPS} steps" in problem.message


@pytest.mark.parametrize(
    ("first", "second", "kernel"),
    [
        ("A", "B", "one"),
        ("A", "B", "one_scratch_bytes"),
        ("n::A", "::n::A", "mm"),
        ("A", "A::B", "mm"),
        ("A::B", "A", "mm"),
        ("demo_two", "B", "mm"),
    ],
)
def test_names_that_would_collide(problems, first, second, kernel):
    text = f"""
        x-body: &body {{inputs: {{x: {{shape: 1}}}}, outputs: x}}
        kernels: {{{kernel}: {{op: gemv, m: 1, k: 1}}}}
        programs:
          one: {{<<: *body, cpp_class: "{first}"}}
          two: {{<<: *body, cpp_class: "{second}"}}
    """
    (problem,) = problems(text)
    assert "a name of its own" in problem.message

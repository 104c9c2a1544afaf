"""Correct code passes verification, whatever the graph, the target and the options.

ORCH_TEST_GRAPHS sets how many graphs must pass in each case.
"""

import os

import numpy as np
import pytest

from orchestrator.program.ops import OPS
from orchestrator.program.reference.expectations import expectations
from orchestrator.program.reference.slabs import slabs_of
from orchestrator.verify.inputs.program import choose_inputs
from tests.program.random_graphs import random_convolutions, random_program, random_quantized
from tests.support import build_programs, describe_programs
from tests.verify.tamper import verify

GRAPHS = int(os.environ.get("ORCH_TEST_GRAPHS", "6"))
CASES = [
    (0, "x86_64-avx2", {}),
    (1, "x86_64-avx2", {"fast_math": True}),
    (2, "x86_64-avx512", {}),
    (3, "x86_64-sse2", {"optimize_for_size": True}),
    (4, "x86_64-sse2", {"max_vectorization_width": 2, "force_tiled_gemm": True}),
    (5, "aarch64-neon", {}),
    (6, "aarch64-neon", {"bit_exact": True}),
    (7, "armv7-neon", {}),
    (8, "cortex-m4", {}),
    (9, "wasm32-simd128", {}),
    (0, "aarch64-sve256", {}),
    (1, "aarch64-sve512", {"fast_math": True}),
    (2, "riscv64-rvv", {}),
    (3, "cortex-m55", {}),
]
"""Each starts with the seed of its graphs. Only the first runs in `make test`."""


def parameters():
    for case, (_, target, options) in enumerate(CASES):
        marks = pytest.mark.slow if case > 0 else ()
        yield pytest.param(case, id=f"{target} {[*options]}", marks=marks)


def can_be_judged(program):
    """Whether some input shows each output and weight. A random graph may, for example, give NaN
    for all inputs. This asks only the numpy reference, and compiles nothing."""
    graph, fast_math = program.graph, program.options.fast_math
    choice = choose_inputs(graph, slabs_of(graph), program.trial_data, program.symbol, fast_math)
    return choice.gap is None


def draw_programs(case, writers, folder):
    """Returns GRAPHS programs that can be judged, and those that were passed over on the way."""
    seed, target, options = CASES[case]
    judgeable, passed_over = {}, {}
    while len(judgeable) < GRAPHS:
        number = len(judgeable) + len(passed_over)
        drawn = {f"p{number}": writers[number % len(writers)]([seed, number])}
        (program,) = describe_programs(folder, target, drawn, option_sets={"set": options}).programs
        if can_be_judged(program):
            judgeable |= drawn
        else:
            passed_over |= drawn
            # So that a verifier that can judge less and less does not go unnoticed.
            assert len(passed_over) <= max(1, (number + 1) // 3), "too many cannot be judged"
    return judgeable, passed_over


@pytest.mark.parametrize("case", list(parameters()))
@pytest.mark.parametrize(
    "writers", [(random_program, random_convolutions), (random_quantized,)], ids=["floats", "bytes"]
)
def test_random_graphs_pass(case, writers, tmp_path, needs_cpu):
    _, target, options = CASES[case]
    if target.startswith("x86"):
        needs_cpu(target)
    judgeable, passed_over = draw_programs(case, writers, tmp_path)
    built = build_programs(tmp_path, target, judgeable | passed_over, option_sets={"set": options})
    verdicts = {program.name: program.verification for program in verify(*built).programs}
    for name in judgeable:
        assert verdicts[name].status == "passed", f"{name}: {verdicts[name].reason}"
    for name in passed_over:
        assert verdicts[name].status == "not_run" and "unchecked" in verdicts[name].reason


@np.errstate(all="ignore")
def test_inferred_shapes_are_numpys(tmp_path):
    programs = {f"p{i}": random_program(i) for i in range(200)}
    programs |= {f"c{i}": random_convolutions(i) for i in range(20)}
    programs |= {f"q{i}": random_quantized(i) for i in range(20)}
    met = set()
    for program in describe_programs(tmp_path, "x86_64-avx2", programs).programs:
        graph = program.graph
        for step in graph.steps:
            args = [np.ones(each.shape, each.dtype.numpy_name) for each in graph.arg_tensors(step)]
            assert step.op.evaluate(args).shape == graph.tensors[step.name].shape, step
            met.add(step.op.name)
        inputs = {
            name: np.ones(tensor.shape, tensor.dtype.numpy_name)
            for name, tensor in graph.inputs.items()
        }
        for name, (value, tolerance) in next(expectations(graph, inputs)).items():
            assert value.shape == tolerance.shape == graph.tensors[name].shape
    assert met == set(OPS)

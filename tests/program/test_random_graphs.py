"""Right code passes, whatever the graph, the target and the options.

ORCH_TEST_GRAPHS sets how many graphs each case builds.
"""

import os

import numpy as np
import pytest

from orchestrator.program.ops import OPS
from orchestrator.program.reference.expectations import expectations
from tests.program.random_graphs import random_program
from tests.support import build_programs, describe_programs
from tests.verify.tamper import verify

GRAPHS = int(os.environ.get("ORCH_TEST_GRAPHS", "4"))
CASES = [
    ("x86_64-avx2", {}),
    ("x86_64-avx2", {"fast_math": True}),
    ("x86_64-avx512", {}),
    ("x86_64-sse2", {"optimize_for_size": True}),
    ("x86_64-sse2", {"max_vectorization_width": 2, "force_tiled_gemm": True}),
    ("aarch64-neon", {}),
    ("aarch64-neon", {"bit_exact": True}),
    ("armv7-neon", {}),
]


@pytest.mark.parametrize("case", range(len(CASES)), ids=[f"{t} {[*o]}" for t, o in CASES])
def test_random_graphs_pass(case, tmp_path, needs_cpu):
    target, options = CASES[case]
    if target.startswith("x86"):
        needs_cpu(target)
    programs = {f"p{i}": random_program([case, i]) for i in range(GRAPHS)}
    result = verify(*build_programs(tmp_path, target, programs, option_sets={"set": options}))
    verdicts = {program.name: program.verification for program in result.programs}
    assert {name: v.reason for name, v in verdicts.items() if v.status == "failed"} == {}
    assert all(v.status == "passed" or "unchecked" in v.reason for v in verdicts.values())
    assert sum(v.status == "passed" for v in verdicts.values()) >= 0.75 * GRAPHS


def test_inferred_shapes_are_numpys(tmp_path):
    programs = {f"p{i}": random_program(i) for i in range(60)}
    met = set()
    for program in describe_programs(tmp_path, "x86_64-avx2", programs).programs:
        graph = program.graph
        for step in graph.steps:
            args = [np.ones(graph.tensor_of(arg).shape) for arg in step.args]
            assert step.op.evaluate(args).shape == graph.tensors[step.name].shape, step
            met.add(step.op.name)
        inputs = {name: np.ones(tensor.shape) for name, tensor in graph.inputs.items()}
        for name, (value, tolerance) in next(expectations(graph, inputs)).items():
            assert value.shape == tolerance.shape == graph.tensors[name].shape
    assert met == set(OPS)

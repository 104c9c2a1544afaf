"""Real plans are compiled and run. Where a test needs a winner, it dictates the times."""

import json
import time
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from orchestrator.bench.native import compile_library
from orchestrator.pipeline.compile import compile_build
from orchestrator.planner.matmul import ranked_plans
from orchestrator.tuning import file, search
from orchestrator.tuning.candidates import promising_order
from orchestrator.tuning.comparison import Role
from orchestrator.tuning.harness import Harness
from tests.support import dense_layers
from tests.tuning.project import MM, builds_of, jobs_of, plans_of, write_entries, write_recipe
from tests.verify.programs import program

KERNELS = {
    "strided": MM | {"lda": 9, "ldc": 8, "trans_b": True, "alpha": 0.3, "beta": 0.7},
    "packed": MM | {"m": "runtime", "packed_b": True, "bias": True, "activation": "gelu"},
    "columns": MM | {"dtype": "f64", "layout": "col", "packed_b": True, "batch": 2},
    "whole": MM | {"dtype": "i32", "batch": "runtime", "stride_b": 0, "alpha": 3, "beta": -2},
    "bytes": MM | {"dtype": "i8", "packed_b": True, "bias": True, "batch": 2, "alpha": -3},
    "wide": MM | {"n": "runtime", "trans_a": True},
    "vector": {"op": "gemv", "m": 9, "k": 11, "addend": True},
}


@pytest.fixture(autouse=True)
def _on_x86(needs_cpu):
    needs_cpu("x86_64-sse2")


def gated_layer():
    """One product with packed weights, and more pointers than the timer passes."""
    program = dense_layers([6, 9], "tanh")
    program["inputs"] = {"x": {"shape": [2, 3, 6]}, "g": {"shape": [2, 3, 9]}, "r": {"shape": [9]}}
    program["steps"]["gated"] = {"op": "mul", "args": ["y", "g"]}
    program["steps"]["out"] = {"op": "add", "args": ["gated", "r"]}
    return program | {"outputs": ["out"]}


@pytest.mark.parametrize("name", [*KERNELS, "net.gemm0"])
def test_each_kind_of_plan_is_right_and_is_timed(tmp_path, name):
    path = write_recipe(tmp_path, programs={"net": gated_layer()}, kernels=KERNELS)
    (job,) = (each for each in jobs_of(path) if each.function == name)
    assert name in KERNELS or len(job.matmul.parameters) > 5
    ranked = ranked_plans(job.matmul, job.routine.options, job.target.facts)
    kinds = {(p.strategy, p.matmul.is_transposed, p.matmul.b): p for p in ranked[::-1]}
    harness = Harness(job, tmp_path)
    candidates = {kind: harness.compile(plan) for kind, plan in kinds.items()}
    assert [harness.fault_of(each) for each in candidates.values()] == [None] * len(kinds)
    assert all(np.isfinite(each) for each in harness.race(candidates, 1, placement=1).values())


@pytest.mark.parametrize(
    ("filters", "group"), [((6, 5, 3, 3), 1), ((5, 1, 3, 3), 5), ((1, 5, 2, 3), 1)]
)
def test_each_kind_of_plan_for_a_convolution_is_right(tmp_path, filters, group):
    step = ("y", "conv", ["x", "w"], {"group": group, "strides": [2, 1]})
    net = program([1, 5, 7, 11], step, w=np.ones(filters))
    _, job = jobs_of(write_recipe(tmp_path, programs={"net": net}))
    ranked = ranked_plans(job.matmul, job.routine.options, job.target.facts)
    kinds = {(p.strategy, p.matmul.is_transposed, p.main_tile.keeps_b): p for p in ranked[::-1]}
    harness = Harness(job, tmp_path)
    assert [harness.fault_of(harness.compile(plan)) for plan in kinds.values()] == [None] * len(
        kinds
    )
    doubled = replace(ranked[0], matmul=replace(ranked[0].matmul, alpha=2))
    assert harness.fault_of(harness.compile(doubled)) == "gave a wrong answer"


def quantized_layer(op, shape, weights, **keys):
    random, channels = np.random.default_rng(0), weights[0 if op == "conv_integer" else 1]
    along = (channels, 1, 1) if op == "conv_integer" else (channels,)
    constants = {
        "w": random.integers(-128, 128, weights, np.int8),
        "multiplier": random.integers(1 << 30, 1 << 31, along, np.int32),
        "shift": random.integers(-10, -7, along, np.int32),
    }
    steps = {
        "sums": {"op": op, "args": ["x", "w"], "zero_point": 3, **keys},
        "y": {"op": "requantize", "args": ["sums", "multiplier", "shift"], "zero_point": -5},
    }
    inputs = {"x": {"dtype": "i8", "shape": shape}}
    return {"inputs": inputs, "constants": constants, "steps": steps, "outputs": ["y"]}


@pytest.mark.slow
@pytest.mark.parametrize(
    "net",
    [
        quantized_layer("matmul_integer", [3, 21], (21, 10)),
        quantized_layer("conv_integer", [1, 3, 7, 9], (6, 3, 3, 3)),
        quantized_layer("conv_integer", [1, 8, 5, 6], (8, 1, 3, 3), group=8),
    ],
    ids=["dense", "convolution", "depthwise"],
)
def test_each_kind_of_plan_for_a_quantised_layer_is_right(tmp_path, net):
    _, job = jobs_of(write_recipe(tmp_path, programs={"net": net}))
    ranked = ranked_plans(job.matmul, job.routine.options, job.target.facts)
    kinds = {(p.strategy, p.matmul.is_transposed, p.matmul.b): p for p in ranked[::-1]}
    harness = Harness(job, tmp_path)
    assert {harness.fault_of(harness.compile(plan)) for plan in kinds.values()} == {None}
    doubled = replace(ranked[0], matmul=replace(ranked[0].matmul, alpha=2))
    assert harness.fault_of(harness.compile(doubled)) == "gave a wrong answer"


def test_a_wrong_or_crashing_plan_is_caught(tmp_path):
    kernels = {"mm": MM | {"activation": "tanh", "lda": 7, "ldc": 8}}
    (job,) = jobs_of(write_recipe(tmp_path, kernels=kernels))
    harness = Harness(job, tmp_path)
    plan = ranked_plans(job.matmul, job.routine.options, job.target.facts)[0]
    short = replace(plan, matmul=replace(plan.matmul, k=6))
    assert harness.fault_of(harness.compile(short)) == "gave a wrong answer"
    source = "void demo_mm(void) { __builtin_trap(); }"
    trap = replace(
        harness.compile(plan), library=compile_library(source, job.target, tmp_path / "t")
    )
    assert harness.fault_of(trap).startswith("crashed")
    assert harness.fault_of(harness.compile(plan)) is None


def test_candidates_are_more_varied_than_the_cheapest(tmp_path):
    (build,) = builds_of(write_recipe(tmp_path, kernels={"mm": MM | {"m": 64, "n": 64, "k": 300}}))
    ranked = plans_of(build)
    chosen = list(islice(promising_order(ranked), 20))

    def tiles(plans):
        return {(each.strategy, each.main_tile.rows, each.main_tile.columns) for each in plans}

    assert chosen[0] == ranked[0]
    assert len(set(chosen)) == 20
    assert len(tiles(chosen)) > len(tiles(ranked[:20]))


class RiggedHarness(Harness):
    def __init__(self, job, folder, times):
        super().__init__(job, folder)
        self.times = times

    def race(self, candidates, rounds, placement=0):
        return {name: self.times.get(each.plan, 100.0) for name, each in candidates.items()}


def test_a_winner_is_written_built_kept_and_dropped(tmp_path, monkeypatch):
    monkeypatch.setattr(search, "_MOST_CANDIDATES", 7)
    others = [{"function": "mm", "target": "aarch64-neon", "plan": ["mine"], "note": "by hand"}]
    path = write_recipe(tmp_path, others)
    tuning = path.with_suffix(".tuning.json")
    default, first, second = islice(promising_order(plans_of(builds_of(path)[0])), 3)

    def tune(times):
        (job,) = jobs_of(path)
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        folder.mkdir()
        found = search.Search(job, RiggedHarness(job, folder, times), time.monotonic() + 600).run()
        return found.comparison.winner, file.record(tuning, job, found), job, found

    assert tune({first: 98})[0] is Role.DEFAULT
    assert json.loads(tuning.read_text())["plans"] == others

    _, _, job, found = tune({first: 80})
    kept, written = json.loads(tuning.read_text())["plans"]
    assert [kept] == others
    assert (written["measured"]["default_ns"], written["measured"]["tuned_ns"]) == (100, 80)
    assert compile_build(builds_of(path)[0])[0].plans == {"demo_mm": first}

    before = tuning.read_bytes()
    assert tune({first: 85, second: 84})[0] is Role.INCUMBENT
    assert tuning.read_bytes() == before

    assert tune({default: 70})[0] is Role.DEFAULT
    assert json.loads(tuning.read_text())["plans"] == others

    # Edited by hand while the search ran.
    write_entries(path, [written | {"plan": ["mine"]}])
    before = tuning.read_bytes()
    assert not file.record(tuning, job, found)
    assert tuning.read_bytes() == before

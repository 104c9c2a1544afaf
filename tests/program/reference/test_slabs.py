"""Evaluated in parts, a graph gives what it gives whole."""

import numpy as np

from orchestrator.program.reference import slabs
from orchestrator.program.reference.evaluation import evaluate
from orchestrator.program.reference.expectations import expectations
from tests.program.random_graphs import random_program
from tests.support import describe_programs
from tests.verify.programs import program


def test_slabs_and_pieces_of_random_graphs(tmp_path, monkeypatch):
    programs = {f"p{i}": random_program(i) for i in range(60)}
    graphs = [each.graph for each in describe_programs(tmp_path, "x86_64-sse2", programs).programs]
    random, cut = np.random.default_rng(0), 0
    for graph in graphs:
        inputs = {
            name: random.uniform(0.5, 1, t.shape)
            if t.dtype.is_float
            else random.integers(0, 4, t.shape).astype(t.dtype.numpy_name)
            for name, t in graph.inputs.items()
        }
        monkeypatch.undo()
        whole = evaluate(graph, inputs, graph.outputs)
        monkeypatch.setattr(slabs, "MOST_ELEMENTS", 8)
        covered = {name: np.zeros(value.shape, int) for name, value in whole.items()}
        for slab in slabs.slabs_of(graph):
            plain = evaluate(slab.graph, slab.inputs(inputs), slab.graph.outputs)
            for name, expected in next(expectations(slab.graph, slab.inputs(inputs))).items():
                for value in (plain[name], expected.value):
                    np.testing.assert_allclose(value, slab.part(name, whole[name]), 1e-9, 1e-9)
                slab.part(name, covered[name])[...] += 1
            cut += bool(slab.cuts)
        assert all((each == 1).all() for each in covered.values())
    assert cut > 100


def test_a_small_head_is_not_cut_from_a_large_trunk(tmp_path, monkeypatch):
    steps = ("h", "tanh", ["x"]), ("y", "matmul", ["h", "w"])
    net = program([1, 64], *steps, w=np.ones((64, 4), np.float32))
    (built,) = describe_programs(tmp_path, "x86_64-sse2", {"p": net}).programs
    monkeypatch.setattr(slabs, "MOST_ELEMENTS", 8)
    assert len(slabs.slabs_of(built.graph)) == 1

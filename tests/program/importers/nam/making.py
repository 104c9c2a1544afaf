"""Saves and imports the models of benchmarks/nam_writer.py."""

import json

import pytest

from orchestrator.fields import Mistake
from orchestrator.program.importers.formats import NAM
from orchestrator.program.importers.ports import Binding


def save(model, folder, name="model"):
    """`model` is a dict, or a file's bytes."""
    path = folder / f"{name}.nam"
    path.write_bytes(model if isinstance(model, bytes) else json.dumps(model).encode())
    return path


def graph_of(model, folder, time=100, **binding):
    return NAM.read(save(model, folder)).to_graph(Binding({"time": time}, **binding))


def refusal(model, folder, **binding):
    with pytest.raises(Mistake) as caught:
        graph_of(model, folder, **binding)
    return caught.value

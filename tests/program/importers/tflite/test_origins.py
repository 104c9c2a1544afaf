"""Each step knows its operator, for the messages of later passes."""

from tests.program.importers.tflite.making import Writer, graph_of


def test_each_step_names_its_operator(tmp_path):
    w = Writer()
    y = w.op("TANH", h := w.op("FULLY_CONNECTED", w.input(1, 3), w.random(2, 3), w.random(2)))
    graph = graph_of(w.finish(h, y), tmp_path)
    dense, tanh = "operator 0 't1' (FULLY_CONNECTED)", "operator 1 't4' (TANH)"
    origins = graph.model.origins
    assert list(origins) == [step.name for step in graph.steps]
    assert list(origins.values()) == [dense, dense, dense, tanh, dense, tanh]

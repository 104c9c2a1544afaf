"""The graph, the oracle and a naive player agree on every kind of model."""

import json
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.nam_writer import a1, a1_array, a2_array, container, lstm, wavenet
from orchestrator.errors import BuildError
from orchestrator.program.importers.formats import NAM
from orchestrator.program.importers.nam.original import Original
from orchestrator.program.reference.evaluation import evaluate
from tests.program.importers.nam.making import graph_of, save
from tests.program.importers.nam.naive import play

SIGNAL = np.random.default_rng(1).uniform(-2, 2, 100).astype(np.float32)
PRELU = {"type": "PReLU", "negative_slopes": [0.1, -0.2, 0.3]}
ACTIVATIONS = [
    *("Tanh", "Hardtanh", "LeakyHardtanh", "ReLU", "LeakyReLU", "PReLU"),
    *("Sigmoid", "SiLU", "Hardswish", "Softsign", PRELU),
    {"type": "LeakyReLU", "negative_slope": 0.2},
    {"type": "PReLU", "negative_slope": 0.3},
    {"type": "PReLU", "negative_slopes": [0.4]},
    {"type": "LeakyHardTanh", "min_val": -0.3, "max_val": 0.6, "min_slope": 0.1, "max_slope": 0.2},
]


def head(out_channels, kernel_size, bias=True):
    return {"out_channels": out_channels, "kernel_size": kernel_size, "bias": bias}


MODELS = {
    "a1": a1(),
    "a1 gated": wavenet(a1_array(gated=True)),
    "a2": wavenet(),
    "one channel": wavenet(a1_array(1), a1_array(1)),
    "one tap": wavenet(a1_array(dilations=[5], kernel_size=1)),
    "bottleneck": wavenet(a2_array(4, bottleneck=2)),
    "modes by layer": wavenet(
        a2_array(
            gating_mode=["gated", "none", "blended"],
            activation=["Tanh", PRELU, "SiLU"],
            secondary_activation=[PRELU, None, "Hardtanh"],
        )
    ),
    "one mode": wavenet(a2_array(gating_mode="blended", secondary_activation="Sigmoid")),
    "no secondary": wavenet(a2_array(gating_mode="none", secondary_activation="")),
    "no layer1x1": wavenet(a2_array(dilations=[7, 1, 2], layer1x1={"active": False, "groups": 1})),
    "groups": wavenet(
        a2_array(
            6,
            bottleneck=12,
            groups_input=3,
            layer1x1={"active": True, "groups": 2},
            head1x1={"active": True, "out_channels": 8, "groups": 4},
        )
    ),
    "depthwise": wavenet(a2_array(groups_input=3, layer1x1={"active": True, "groups": 3})),
    "long inner head": wavenet(
        a2_array(head=head(2, 9, False)), a2_array(2, [1, 2], input_size=3, conv_pre_film=False)
    ),
    "final head": wavenet(
        a2_array(head=head(2, 2)),
        head={"channels": 4, "out_channels": 1, "kernel_sizes": [3, 1, 2], "activation": "Tanh"},
    ),
    "lstm": lstm(),
    "lstm of one unit": lstm(1, 2),
    "deep lstm": lstm(5, 3),
    **{str(each): wavenet(a2_array(activation=each)) for each in ACTIVATIONS},
}
every_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


def output_of(graph, signal=SIGNAL):
    return evaluate(graph, {"input": signal}, ["output"])["output"]


def original_output(graph, signal=SIGNAL):
    return Original(graph.model).evaluate({"input": signal})["output"]


@every_model
def test_all_three_agree(model, tmp_path):
    graph = graph_of(model, tmp_path)
    found = output_of(graph)
    assert len(found) > 50 and 0.01 < found.std() < 10
    np.testing.assert_allclose(found, original_output(graph), rtol=0, atol=1e-12, strict=True)
    np.testing.assert_allclose(found, play(model, SIGNAL)[-len(found) :], rtol=0, atol=1e-6)


def test_fast_tanh_is_near_tanh_but_not_the_same(tmp_path):
    model = wavenet(a1_array(activation="Fasttanh"))
    graph = graph_of(model, tmp_path)
    found = output_of(graph)
    np.testing.assert_allclose(found, original_output(graph), rtol=0, atol=1e-12)
    assert 1e-5 < np.abs(found - play(model, SIGNAL)[-len(found) :]).max() < 3e-3


@every_model
def test_the_trained_constants_are_the_file_s_weights(model, tmp_path):
    graph = graph_of(model, tmp_path, has_runtime_weights=True)
    flat = np.concatenate([graph.constants[name].ravel() for name in graph.trained])
    assert flat.dtype == np.float32 and flat.tolist() == model["weights"]
    assert graph.flat_weights.count == len(flat)


@pytest.mark.parametrize("make", [wavenet, a1, lstm])
def test_another_model_s_weights_fit_the_graph(make, tmp_path):
    graph, other = (graph_of(make(seed=n), tmp_path, has_runtime_weights=True) for n in (1, 2))
    swapped = {**graph.constants, **{name: other.constants[name] for name in graph.trained}}
    assert np.array_equal(output_of(replace(graph, constants=swapped)), output_of(other))
    assert not np.array_equal(output_of(graph), output_of(other))


def test_baked_weights_leave_the_unused_out(tmp_path):
    graph = graph_of(wavenet(), tmp_path)
    assert graph.trained == ()
    assert "array0.layer1.layer1x1.weight" in graph.constants
    assert "array0.layer2.layer1x1.weight" not in graph.constants


def test_a_layer_is_made_of_steps_that_fuse(tmp_path):
    steps = graph_of(wavenet(), tmp_path).steps
    assert [each.op.name for each in steps if each.name.startswith("array0.layer1.")] == [
        *("conv", "slice", "reshape", "mul", "add", "leaky_relu"),
        *("slice", "add", "conv", "slice", "add"),
    ]


def test_the_last_weight_is_the_head_s_scale(tmp_path):
    model = wavenet()
    before = output_of(graph_of(model, tmp_path))
    model["weights"][-1] *= 2
    assert np.array_equal(output_of(graph_of(model, tmp_path)), 2 * before)


@pytest.mark.parametrize(("model", "lost"), [(a1(), 28), (wavenet(), 29), (lstm(), 0)])
def test_the_output_lacks_the_receptive_field_less_one(model, lost, tmp_path):
    graph = graph_of(model, tmp_path, time=lost + 1)
    assert graph.tensors["output"].shape == (1,)
    for length in (0, 1, 5, lost, lost + 1, 100):
        assert original_output(graph, SIGNAL[:length]).shape == (max(length - lost, 0),)


def test_a_container_gives_the_chosen_model_alone(tmp_path):
    models = [wavenet(a2_array(2)), lstm(), a1()]
    for index in (0, 1, 2, None):
        chosen = graph_of(container(*models), tmp_path, submodel=index)
        alone = graph_of(models[-1 if index is None else index], tmp_path)
        assert chosen.model.content == alone.model.content
        assert np.array_equal(output_of(chosen), output_of(alone))


def test_the_stored_file_ignores_metadata_and_formatting(tmp_path):
    content = graph_of(a1(), tmp_path).model.content
    assert json.loads(content).keys() == {"version", "architecture", "config", "weights"}
    text = json.dumps({**a1(), "metadata": {"name": "é"}}, indent=2, sort_keys=True)
    for encoding in ("utf-8-sig", "utf-16"):
        assert graph_of(text.encode(encoding), tmp_path).model.content == content
    assert graph_of(content, tmp_path).model.content == content


@pytest.mark.parametrize(
    ("model", "count", "rate"),
    [
        (lstm(), 0, 48000),
        ({**lstm(), "sample_rate": None}, 0, None),
        ({**lstm(), "sample_rate": -1}, 0, None),
        ({**container(a1(), lstm()), "sample_rate": None}, 2, 48000),
    ],
)
def test_what_a_file_tells_of_itself(model, count, rate, tmp_path):
    read = NAM.read(save(model, tmp_path))
    assert (read.submodel_count, read.sample_rate) == (count, rate)


def test_the_oracle_refuses_a_damaged_copy(tmp_path):
    file = graph_of(lstm(), tmp_path).model
    assert Original(file).inputs == ["input"]
    with pytest.raises(BuildError, match="damaged"):
        Original(replace(file, content=file.content[:-9]))
    with pytest.raises(BuildError, match="not those"):
        Original(replace(file, outputs=("y",)))

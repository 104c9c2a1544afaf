"""Files that are refused, and what the user is told."""

import json
from contextlib import suppress
from copy import deepcopy
from functools import reduce
from operator import getitem

import numpy as np
import pytest

from benchmarks.nam_writer import FILMS, a1, a2_array, container, lstm, wavenet
from orchestrator.fields import Mistake
from orchestrator.program.importers.formats import NAM
from tests.program.importers.nam.making import graph_of, refusal

ARRAY = ("config", "layers", 0)
FINAL = {"channels": 2, "out_channels": 1, "kernel_sizes": [2, 1], "activation": "ReLU"}


def changed(model, path, **keys):
    model = deepcopy(model)
    reduce(getitem, path, model).update(keys)
    return model


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        *(({key: {"active": True}}, f"layers[0].{key}, expected no FiLM") for key in FILMS),
        ({"conv_pre_film": {}}, "no FiLM"),
        ({"slimmable": {"method": "slice_channels_uniform"}}, "no slimmable slicing"),
        ({"wobble": 1}, "layers[0], expected only keys that orch knows, got 'wobble'"),
        ({"condition_size": 3}, "condition_size, expected 1, got 3"),
        ({"input_size": 2}, "input_size of 1 in layers[0], got 2"),
        ({"channels": "3"}, "channels, expected a whole number from 1 to 1048576, got '3'"),
        ({"channels": 10**30}, "channels, expected a whole number"),
        ({"channels": 10**6, "bottleneck": 10**6}, "numbers for this config, got 152"),
        ({"dilations": [1, 0, 2]}, "dilations[1], expected a whole number"),
        ({"dilations": []}, "at least one entry, got an empty list"),
        ({"dilations": [1] * 5000}, "at most 1000 entries, got 5000"),
        ({"dilations": [1, 2]}, "2 entries in kernel_sizes, as in dilations, got 3"),
        ({"dilations": [1, 10**6, 1]}, "receptive field of at most 100 samples"),
        ({"kernel_size": 3}, "either kernel_size or kernel_sizes"),
        ({"head": None}, "either head, or head_size and head_bias"),
        ({"head": {"out_channels": 1}}, "head, expected the key 'kernel_size'"),
        ({"head": {"out_channels": 2, "kernel_size": 1, "bias": True}}, "1 channel from the last"),
        ({"activation": "GELU"}, "an activation that orch builds, got 'GELU'"),
        ({"activation": {"type": "Hardtanh", "max_val": 2}}, "keys of Hardtanh, got 'max_val'"),
        ({"activation": {"type": "PReLU", "negative_slopes": [1, 2]}}, "for 3 channels, got 2"),
        ({"activation": {"type": "LeakyHardtanh", "min_val": 2}}, "a min_val of at most 1"),
        ({"gating_mode": "open"}, "'none', 'gated' or 'blended', got 'open'"),
        ({"gating_mode": "gated"}, "a secondary_activation for a gated layer"),
        ({"groups_input": 2}, "groups_input to divide both 3 and 3 channels, got 2"),
        ({"bottleneck": 2, "layer1x1": {"active": False, "groups": 1}}, "a bottleneck of 3"),
    ],
)
def test_a_wrong_layer_array(keys, words, tmp_path):
    assert words in str(refusal(changed(wavenet(), ARRAY, **keys), tmp_path))


@pytest.mark.parametrize(
    ("model", "keys", "words"),
    [
        (a1(), {"condition_dsp": lstm()}, "config.condition_dsp, expected no model"),
        (a1(), {"in_channels": 2}, "config.in_channels, expected 1, got 2"),
        (a1(), {"head": {**FINAL, "in_channels": 5}}, "1 for head.in_channels, got 5"),
        (a1(), {"layers": [a2_array(), a2_array(input_size=3)]}, "3 channels from the head of"),
        (lstm(), {"input_size": 3}, "input_size, expected 1, got 3"),
        (lstm(), {"out_channels": 2}, "out_channels, expected 1, got 2"),
        (lstm(), {"num_layers": 10**6}, "at most 1000 layers"),
        (lstm(), {"parametric": {}}, "got 'parametric'"),
        (container(lstm()), {"submodels": []}, "a list of models, got an empty list"),
        (container(lstm()), {"mix": 1}, "got 'mix'"),
    ],
)
def test_a_wrong_config(model, keys, words, tmp_path):
    assert words in str(refusal(changed(model, ["config"], **keys), tmp_path))


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        *(({"architecture": a}, f"WaveNet or LSTM, got '{a}'") for a in ("ConvNet", "Linear")),
        *(({"version": v}, f"0.5.x to 0.7.x, got {v!r}") for v in ("0.4.9", "0.8.0", "0.50.0", 5)),
        ({"weights": [0] * 69}, "expected 70 numbers for this config, got 69"),
        ({"weights": [0] * 71}, "expected 70 numbers for this config, got 71"),
        *(
            ({"weights": [0] * 69 + [each]}, "weights[69], expected a finite number")
            for each in (np.nan, -np.inf, 1e39, 10**400)
        ),
        *(
            ({"weights": [0] * 69 + [each]}, "weights[69], expected a number")
            for each in ("1", True, None, [1])
        ),
        ({"sample_rate": "48k"}, "sample_rate, expected a number above 0, got '48k'"),
    ],
)
def test_a_wrong_model(keys, words, tmp_path):
    assert words in str(refusal({**lstm(), **keys}, tmp_path))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is not JSON"),
        (json.dumps(lstm()).encode()[:500], "is not JSON"),
        (b'{"a": "\xff"}', "is not JSON"),
        (b"1" * 5000, "is not JSON"),
        (b"[" * 200_000, "nested too deeply"),
        (b"[]", "names no architecture"),
        (b'{"layers": []}', "names no architecture"),
        (b"PK\x03\x04", "a zip archive"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_model(content, words, tmp_path):
    assert words in str(refusal(content, tmp_path))


def test_a_path_that_is_no_file(tmp_path):
    with pytest.raises(Mistake, match="is no file"):
        NAM.read(tmp_path)
    with pytest.raises(Mistake, match="expected a readable file"):
        NAM.read(tmp_path / "missing.nam")


@pytest.mark.parametrize(
    ("model", "index", "words"),
    [
        (container(a1(), lstm()), 2, "from 0 to 1, got 2"),
        (container(a1(), lstm()), -1, "from 0 to 1, got -1"),
        (lstm(), 0, "only one model"),
    ],
)
def test_a_wrong_submodel(model, index, words, tmp_path):
    mistake = refusal(model, tmp_path, submodel=index)
    assert mistake.key == "submodel" and words in str(mistake)


def test_a_refused_submodel_does_not_bar_the_others(tmp_path):
    model = container(container(lstm()), lstm())
    graph_of(model, tmp_path)
    assert "submodels[0].model.architecture" in str(refusal(model, tmp_path, submodel=0))


def test_the_signal_cannot_be_fixed(tmp_path):
    assert refusal(lstm(), tmp_path, constants={"input": np.zeros(100)}).key == "constants"


def places(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 1)):
            yield path, key
            yield from places(value[key], (*path, key))


@pytest.mark.parametrize("model", [container(wavenet(head=FINAL)), a1(), lstm()])
def test_no_value_anywhere_gives_a_traceback(model, tmp_path):
    for path, key in places(model):
        for value in (None, True, -1, 2, np.nan, 10**400, "\ud800", [], [[]], {"\ud800": 1}):
            damaged = deepcopy(model)
            reduce(getitem, path, damaged)[key] = value
            with suppress(Mistake):
                graph_of(damaged, tmp_path)

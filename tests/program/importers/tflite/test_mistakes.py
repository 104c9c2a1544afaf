"""Files that are refused, and what the user is told."""

import cProfile
import pstats
from functools import cache

import flatbuffers
import numpy as np
import pytest

from orchestrator.fields import Mistake
from tests.program.importers.onnx.making import parse
from tests.program.importers.tflite.cases import BOOL, CASES, I32, window, written
from tests.program.importers.tflite.making import Writer, graph_of, options, refusal, schema


def quantised(*scales):
    return {
        "quantization": schema.QuantizationParametersT(scale=scales, zeroPoint=[0] * len(scales))
    }


def test_all_that_is_refused_is_in_one_message(tmp_path):
    w = Writer()
    x = w.op("COS", w.input(1, 2, dtype="int8", **quantised(0.5)))
    x = w.op("SVDF", x, w.tensor([2], name="memory", isVariable=True))
    x = w.op("FlexErf", w.op("TOPK_V2", w.op("TOPK_V2", x, 1), 1))
    w.operator("QUANTIZE", [x], [y := w.tensor([1], "int8", name="y")])
    w.op("WHILE", x)
    message = refusal(w.finish(y, w.op("CAST", x, dtype="int16")), tmp_path).splitlines()[0]
    for part in (
        *(
            "QUANTIZE without scales × 1, at operator 5 'y'",
            "SVDF × 1",
            "TOPK_V2 × 2, first at operator 2",
        ),
        *("custom FlexErf × 1", "quantised COS × 1, at operator 0", "tensors of int16 × 1"),
        *("' in operator 7 't11' (CAST)", "state between calls × 1, at 'memory'"),
    ):
        assert part in message
    assert "WHILE" not in message and "damaged" not in message


def test_float16_is_for_weights_only(tmp_path):
    w = Writer()
    y = w.op("ADD", w.op("CAST", w.input(2), dtype="float16"), np.float16(1), dtype="float16")
    assert "tensors of float16 × 3" in refusal(w.finish(w.op("CAST", y)), tmp_path)


@pytest.mark.parametrize(
    ("write", "wanted"),
    [
        (lambda w: w.op("RESHAPE", w.input(4), w.input(2, name="n", **I32)), "but 'n' depends on"),
        (lambda w: w.op("ADD", w.input(4), w.input(3)), "in operator 0 't2' (ADD), in add of"),
        (lambda w: w.op("ADD", w.input(4)), "expected an input 1"),
        (lambda w: w.op("ADD", w.input(4), 1.0, 2.0), "expected at most 2 inputs, got 3"),
        (lambda w: w.op("RELU", w.input(4), **BOOL), "float32, but the file says bool"),
        (lambda w: w.op("CONV_2D", w.input(4, 4), w.random(1, 1, 1, 1)), "expected 4 axes"),
        (lambda w: w.op("FILL", [30_000, 1_000], 1.0), "constants computed at build time"),
        (lambda w: w.op("RANGE", 0, 2**31 - 1, 1, **I32), "constants computed at build time"),
        (lambda w: w.op("RELU", w.tensor([2])), "'t0' is read before it has a value"),
        (lambda w: w.op("RELU", w.constant([1.0], shape=[2**30] * 2)), "but has 4 bytes"),
        (
            lambda w: w.op(
                "ADD", w.input(1), 1.0, options=options("Add", fusedActivationFunction="TANH")
            ),
            "got 'TANH'",
        ),
    ],
)
def test_an_operator_that_cannot_be_compiled(tmp_path, write, wanted):
    w = Writer()
    assert wanted in refusal(w.finish(write(w)), tmp_path)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_nan_weight_is_named_as_the_file_has_it(tmp_path, dtype):
    w = Writer()
    weights = w.random(4, 3, 3, 2).astype(dtype)
    weights[3, 2, 0, 1] = np.nan
    kernel = w.constant(weights, name="kernel")
    kernel = w.op("DEQUANTIZE", kernel) if dtype is np.float16 else kernel
    y = w.op(
        "CONV_2D", w.input(1, 5, 5, 2), kernel, options=window("Conv2D", "SAME", (1, 1), "RELU")
    )
    assert "kernel[3][2][0][1] is nan" in refusal(w.finish(y), tmp_path)


@pytest.mark.parametrize(
    ("content", "wanted"),
    [
        (b"", "lacks the identifier"),
        (b"version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"),
        (b"PK\3\4", "is a zip archive"),
        (b"\x89HDF\r\n", "is an HDF5 file"),
        (parse("(float[1] x) => (float[1] y) {y = Relu(x)}").SerializeToString(), "an ONNX model"),
    ],
    ids=["empty", "lfs", "zip", "hdf5", "onnx"],
)
def test_another_format_is_named(tmp_path, content, wanted):
    assert wanted in refusal(content, tmp_path)


def test_a_truncated_file(tmp_path):
    content = written("convolutions")
    for length in range(8, len(content) - 8, len(content) // 60):
        assert "is truncated or damaged" in refusal(content[:length], tmp_path)


def corruptions(content, random, count):
    for _ in range(count):
        damaged = np.frombuffer(content, np.uint8).copy()
        places = random.integers(8, len(content), random.integers(1, 4))
        damaged[places] = random.choice(
            [0, 1, 2, 0x7F, 0x80, 0xFF, random.integers(256)], len(places)
        )
        yield damaged.tobytes()


@pytest.mark.parametrize("name", CASES)
def test_a_corrupt_file_is_a_mistake_or_another_model(tmp_path, name):
    for content in corruptions(written(name), np.random.default_rng(0), 15):
        try:
            graph_of(content, tmp_path)
        except* Mistake:
            pass


def test_tables_that_share_one_long_name_are_not_all_read(tmp_path, monkeypatch):
    w, create = Writer(), cache(flatbuffers.Builder.CreateString)
    monkeypatch.setattr(flatbuffers.Builder, "CreateString", create)
    content = w.finish(*(w.input(1, name="n" * 100_000) for _ in range(500)))
    assert len(content) < 200_000 and "longer than the file" in refusal(content, tmp_path)


def test_the_work_to_import_is_linear(tmp_path):
    def calls(count):
        w = Writer()
        x = w.input(4)
        for _ in range(count):
            x = w.op("ADD", x, w.op("DEQUANTIZE", np.ones(4, np.float16)))
        profile = cProfile.Profile()
        profile.runcall(graph_of, w.finish(x), tmp_path)
        return pstats.Stats(profile).total_calls

    calls(1)  # The first import also loads modules.
    assert calls(2000) < 11 * calls(200)

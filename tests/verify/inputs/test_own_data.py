"""A user's `samples` and `domain` in verification."""

import pickle

import numpy as np
import pytest

from orchestrator.errors import UsageError
from orchestrator.recipe.load import load_recipes
from orchestrator.verify.inputs.draws import Draw
from orchestrator.verify.inputs.ranges import ORDINARY
from tests.program.importers.onnx.making import parse, save, weights
from tests.support import build_programs, dense_layers, write_programs
from tests.verify.programs import program
from tests.verify.tamper import verify

HOST = "x86_64-sse2"
NET = dense_layers([3, 2], "tanh")
X = weights(6, 1, 3)
Y = np.tanh(X @ NET["constants"]["w0"] + NET["constants"]["b0"])


def whitening(size=8, **domain):
    """Each pivot of an elimination, whose root needs a positive definite matrix."""
    steps, last = [], "x"
    for i in range(size):
        row, pivot = {"starts": [i], "ends": [i + 1]}, {"starts": [i, i], "ends": [i + 1, i + 1]}
        steps += [
            (f"row{i}", "slice", [last], row),
            (f"pivot{i}", "slice", [last], pivot),
            (f"root{i}", "sqrt", [f"pivot{i}"]),
            (f"u{i}", "div", [f"row{i}", f"root{i}"]),
            (f"column{i}", "transpose", [f"u{i}"]),
            (f"outer{i}", "matmul", [f"column{i}", f"u{i}"]),
            (f"rest{i}", "sub", [last, f"outer{i}"]),
        ]
        last = f"rest{i}"
    made = program([size, size], *steps, ("y", "concat", [f"root{i}" for i in range(size)]))
    made["inputs"]["x"] |= domain
    return made


@pytest.mark.slow
def test_a_factorisation_passes_with_a_domain_or_samples(tmp_path):
    roots = weights(3, 8, 20)
    np.savez(tmp_path / "s.npz", x=roots @ roots.swapaxes(1, 2))
    programs = {
        "bare": whitening(),
        "domain": whitening(domain="spd"),
        "samples": whitening() | {"samples": "s.npz"},
        "both": whitening(domain="spd") | {"samples": "s.npz"},
    }
    bare, *others = verify(*build_programs(tmp_path, HOST, programs)).programs
    assert bare.verification.status == "not_run" and "`domain`" in bare.verification.reason
    assert [each.verification.reason for each in others] == [None] * 3


def test_draws_keep_to_their_domains(tmp_path):
    made = whitening(4, domain="spd")
    made["inputs"]["level"] = {"shape": [50], "domain": [3, 4095]}
    (built,) = load_recipes([write_programs(tmp_path, {"p": made})])[0].programs
    draws = [
        Draw(built.graph, built.trial_data.domains, ORDINARY, 0, n).inputs() for n in range(20)
    ]
    for x in (each["x"] for each in draws):
        assert (x == x.T).all() and np.linalg.eigvalsh(x).min() > 0
    levels = np.array([each["level"] for each in draws])
    assert (levels.min(), levels.max()) == (3, 4095)


def test_the_frameworks_outputs_are_compared_without_the_recipe(tmp_path):
    off = Y.copy()
    off[4, 0, 1] += 1e-3
    np.savez(tmp_path / "right.npz", x=X.astype(np.float64), y=Y)
    np.savez_compressed(tmp_path / "off.npz", x=X, y=off)
    programs = {
        "right": NET | {"samples": "right.npz"},
        "off": NET | {"samples": "off.npz"},
        "allowed": NET | {"samples": "off.npz", "sample_tolerance": 1e-3},
    }
    built = build_programs(tmp_path, HOST, programs)
    for path in tmp_path.glob("*.npz"):
        path.unlink()
    right, wrong, allowed = (each.verification for each in verify(*built).programs)
    assert (right.status, wrong.status, allowed.status) == ("passed", "failed", "passed")
    assert "y[0][1]" in wrong.reason and "sample 4" in wrong.reason


@pytest.mark.slow
def test_a_model_takes_samples_and_domains_under_its_own_names(tmp_path):
    model = parse(
        "(float[2] x) => (float[2] y) {r = Relu(x) d = Sub(r, k) y = Log(d)}",
        k=np.float32([1e4, 2e4]),
    )
    model.graph.input[0].name = model.graph.node[0].input[0] = "serving/input:0"
    save(model, tmp_path)
    np.savez(tmp_path / "s.npz", **{"serving/input:0": [[3e4, 3e4]], "y": np.log([[2e4, 1e4]])})
    programs = {
        "domain": {"onnx": "net.onnx", "inputs": {"serving/input:0": {"domain": [3e4, 4e4]}}},
        "samples": {"onnx": "net.onnx", "samples": "s.npz"},
    }
    assert verify(*build_programs(tmp_path, HOST, programs)).verification.reason is None


def refusal(folder, made):
    with pytest.raises(UsageError) as caught:
        load_recipes([write_programs(folder, {"p": made})])
    return str(caught.value)


BAD_FILES = [
    (lambda path: np.savez(path, X), "an array named 'x' in .*, but it has 'arr_0'"),
    (lambda path: np.savez(path, x=X[:, 0]), r"shape \[samples, 1, 3\] for 'x' .*got \[6, 3\]"),
    (lambda path: np.savez(path, x=X[:0]), "1 to 10000+ samples"),
    (lambda path: np.savez(path, x=X.astype(object)), "'x' .* pickled objects"),
    (lambda path: np.savez(path, x=X.astype(complex)), "got complex128"),
    (lambda path: np.savez(path, x=X.astype(float) * 1e50), "for 'x' .* that f32 can hold"),
    (lambda path: path.write_bytes(pickle.dumps({"x": X})), "is a pickle"),
    (lambda path: np.lib.format.write_array(path.open("wb", 0), X), "is a .npy file"),
    (lambda path: path.write_bytes(b"PK\x03\x04" + bytes(99)), "truncated, damaged"),
    (lambda path: None, "No such file"),
]
BAD_SAMPLES = [
    (lambda path: np.savez(path, x=X, y=Y[:5]), "'x' has 6 and 'y' has 5"),
    (lambda path: np.savez(path, x=X, expected=Y), "name it 'y' if it is that output"),
    (lambda path: np.savez_compressed(path, x=np.zeros((10001, 1, 3))), "1 to 10000 samples"),
]


@pytest.mark.parametrize(("write", "words"), BAD_FILES + BAD_SAMPLES)
def test_what_is_wrong_with_samples_is_named(tmp_path, write, words):
    write(tmp_path / "s.npz")
    with pytest.raises(UsageError, match=words):
        load_recipes([write_programs(tmp_path, {"p": NET | {"samples": "s.npz"}})])


@pytest.mark.slow
def test_samples_damaged_anywhere_give_no_traceback(tmp_path):
    np.savez_compressed(path := tmp_path / "s.npz", x=X)
    content, recipe = path.read_bytes(), write_programs(tmp_path, {"p": NET | {"samples": "s.npz"}})
    for place in range(len(content)):
        path.write_bytes(content[:place] + bytes([content[place] ^ 0x4D]) + content[place + 1 :])
        try:
            (loaded,) = load_recipes([recipe])[0].programs
        except UsageError:
            continue
        assert (loaded.trial_data.samples.inputs["x"] == X).all()


@pytest.mark.parametrize(
    ("domain", "words"),
    [
        ("spd", "expected square matrices"),
        ([4, 1], "the least value first"),
        ([0, 1e50], "that f32 can hold"),
        ([[0, 1], [0, 2]], "where elements differ in range, give samples"),
        (None, "got nothing"),
    ],
)
def test_a_wrong_domain_is_a_mistake(tmp_path, domain, words):
    assert words in refusal(tmp_path, NET | {"inputs": {"x": {"shape": [1, 3], "domain": domain}}})

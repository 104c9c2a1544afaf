"""Trial inputs reach where a program responds, and `passed` needs every weight tensor checked."""

import numpy as np
import pytest

from tests.marks import slow
from tests.program.importers.onnx.making import build_models, parse, weights
from tests.support import build_programs
from tests.verify.programs import program
from tests.verify.tamper import change_weight, verify

HOST = "x86_64-sse2"
MEAN, DEVIATION = np.float32([101325, 293, 0.002]), np.float32([500, 10, 1e-4])
W0, W1 = weights(3, 16), weights(16, 2)
SCALED_W0 = W0 / DEVIATION[:, None]


def layers(z, activation="tanh"):
    return ("a", "matmul", [z, "w0"]), ("h", activation, ["a"]), ("y", "matmul", ["h", "w1"])


def standardising(*first, last=(), mean=MEAN, deviation=DEVIATION, **constants):
    steps = [*first, ("c", "sub", [first[-1][0] if first else "x", "mean"])]
    steps += [("z", "div", ["c", "deviation"]), *last]
    constants |= {"mean": mean, "deviation": deviation, "w0": W0, "w1": W1}
    return program([1, 3], *steps, *layers(steps[-1][0]), **constants)


RAW_INPUTS = {
    "standardised": standardising(),
    "then_clipped": standardising(last=[("k", "clip", ["z", -5, 5])]),
    "clipped_first": standardising(("k", "clip", ["x", 0, 200000])),
    "reordered_first": standardising(("k", "take", ["x"], {"indices": [2, 0, 1], "axis": 1})),
    "logged_first": standardising(
        ("k", "log", ["x"]), mean=np.log(MEAN), deviation=DEVIATION / MEAN
    ),
    "scaled_only": program(
        [1, 3], ("z", "mul", ["x", "k"]), *layers("z"), k=np.float32([1e-9, 1, 1e7]), w0=W0, w1=W1
    ),
    "folded_into_the_weights": program(
        [1, 3],
        ("m", "matmul", ["x", "w0"]),
        ("a", "add", ["m", "b"]),
        ("h", "sigmoid", ["a"]),
        ("y", "matmul", ["h", "w1"]),
        w0=SCALED_W0,
        b=-MEAN @ SCALED_W0,
        w1=W1,
    ),
}


@pytest.mark.parametrize(
    "name", [name if name == "folded_into_the_weights" else slow(name) for name in RAW_INPUTS]
)
def test_each_raw_input_reaches_its_range(tmp_path, name):
    folder, manifest = build_programs(tmp_path, HOST, {"p": RAW_INPUTS[name]})
    assert verify(folder, manifest).verification.reason is None
    for weight in RAW_INPUTS[name]["constants"]["w0"][:, 5]:
        wrong = weight * np.float32(1.05)
        damaged = change_weight(folder, manifest, weight, wrong)
        assert verify(folder, damaged).verification.status == "failed"
        change_weight(folder, manifest, wrong, weight)


def clipped_features(*features):
    steps = [*features, ("f", "concat", [name for name, *_ in features], {"axis": 1})]
    steps += [("c", "sub", ["f", "mean"]), ("z", "div", ["c", "deviation"])]
    return [*steps, ("k", "clip", ["z", -5, 5]), *layers("k")]


def reduced(name, fn, arg="x"):
    return name, "reduce", [arg], {"fn": fn, "axis": 1, "keepdims": True}


@pytest.mark.slow
def test_the_extremes_of_a_raw_signal_reach_their_ranges(tmp_path):
    steps = clipped_features(reduced("m", "mean"), reduced("top", "max"), reduced("low", "min"))
    mean, deviation = np.float32([101325, 101900, 100700]), np.float32([50, 60, 70])
    made = program([1, 8], *steps, mean=mean, deviation=deviation, w0=W0, w1=W1)
    folder, manifest = build_programs(tmp_path, HOST, {"p": made})
    assert verify(folder, manifest).verification.reason is None
    for weight in mean:
        damaged = change_weight(folder, manifest, weight, weight + 10)
        assert verify(folder, damaged).verification.status == "failed"
        change_weight(folder, manifest, weight + 10, weight)


def test_a_feature_that_stays_clipped_is_not_hidden_by_the_others(tmp_path):
    steps = clipped_features(("s", "tanh", ["x"]), reduced("m", "mean"))
    constants = {"mean": np.float32([0, 40, 0]), "deviation": np.float32([1, 2, 3])}
    bare, stated = (program([4, 2], *steps, **constants, w0=W0, w1=W1) for _ in range(2))
    stated["inputs"]["x"]["domain"] = [-3, 3]
    result = verify(*build_programs(tmp_path, HOST, {"bare": bare, "stated": stated}))
    assert [each.verification.status for each in result.programs] == ["not_run", "passed"]
    reason = result.programs[0].verification.reason
    assert "deviation, mean are partly unchecked, since 1 of 3 features saturated" in reason


def narrow_window():
    """Responds only near x = 3000, behind two layers that give no hint of that."""
    steps = [("m", "matmul", ["x", "one"]), ("r", "relu", ["m"]), ("c", "sub", ["r", 3000])]
    return program([1, 3], *steps, ("z", "tanh", ["c"]), *layers("z"), one=np.eye(3), w0=W0, w1=W1)


def test_an_unchecked_weight_is_named_until_a_domain_or_samples_reach_it(tmp_path):
    np.savez(tmp_path / "near.npz", x=np.random.default_rng(0).normal(3000, 1, (5, 1, 3)))
    with_domain = narrow_window()
    with_domain["inputs"]["x"]["domain"] = [2998, 3002]
    programs = {
        "bare": narrow_window(),
        "domain": with_domain,
        "samples": narrow_window() | {"samples": "near.npz"},
    }
    bare, *others = verify(*build_programs(tmp_path, HOST, programs)).programs
    assert bare.verification.status == "not_run"
    assert "the weights of one are unchecked" in bare.verification.reason
    assert "`samples`" in bare.verification.reason and "`domain`" in bare.verification.reason
    assert [each.verification.status for each in others] == ["passed", "passed"]


@pytest.mark.slow
def test_a_tiny_factor_is_checked_at_its_own_size_and_a_tiny_bias_is_not(tmp_path):
    steps = [("a", "matmul", ["x", "w0"]), ("h", "relu", ["a"]), ("usual", "matmul", ["h", "w1"])]
    branch = [("b", "matmul", ["h", "tiny"]), ("c", "sub", ["b", 1]), ("rare", "relu", ["c"])]
    common, tiny = {"w0": W0, "w1": W1}, np.abs(weights(2, 16)).T * 1e-5
    programs = {
        "factor": program(
            [1, 3], *steps, *branch, ("y", "add", ["usual", "rare"]), tiny=tiny, **common
        ),
        "bias": program(
            [1, 3], *steps, ("y", "add", ["usual", "tiny"]), tiny=tiny[0] * 1e-6, **common
        ),
    }
    factor, bias = verify(*build_programs(tmp_path, HOST, programs)).programs
    assert "the weights of tiny are unchecked" in factor.verification.reason
    assert bias.verification.status == "passed"


@pytest.mark.slow
def test_weights_that_no_input_could_show_are_not_asked_to(tmp_path):
    attention = program(
        [5, 4],
        ("m", "matmul", ["x", "w"]),
        ("k", "add", ["m", "key_bias"]),
        ("t", "transpose", ["k"]),
        ("s", "matmul", ["x", "t"]),
        ("masked", "add", ["s", "mask"]),
        ("y", "softmax", ["masked"]),
        w=weights(4, 4),
        key_bias=weights(4),
        mask=np.triu(np.full((5, 5), -1e9), 1),
    )
    cut = ("y", "slice", ["c"], {"starts": [0], "ends": [4]})
    biased, w, b = (
        [("m", "matmul", ["x", "w"]), ("s", "add", ["m", "b"])],
        weights(4, 4),
        weights(4),
    )
    centred = ("mean", "reduce", ["s"], {"fn": "mean", "axis": 0}), ("y", "sub", ["s", "mean"])
    twin = ("n", "matmul", ["m", "w"]), ("t", "add", ["n", "b"]), ("y", "sub", ["s", "t"])
    one_key = ("p", "softmax", ["s"], {"axis": 0}), ("y", "mul", ["p", "x"])
    programs = {
        "attention": attention,
        "centred": program([5, 4], *biased, *centred, w=w, b=b),
        "difference_of_twins": program([5, 4], *biased, *twin, w=w, b=b),
        "softmax_of_one": program([1, 4], *biased, *one_key, w=w, b=b),
        "sliced_away": program([4], ("c", "concat", ["x", "k"]), cut, k=weights(4)),
        "zero_bias": program([4], ("y", "add", ["x", "b"]), b=np.zeros(4)),
    }
    result = verify(*build_programs(tmp_path, HOST, programs))
    assert [each.verification.reason for each in result.programs] == [None] * len(programs)


@pytest.mark.slow
def test_a_limit_must_be_reached_unless_the_user_states_the_range(tmp_path):
    def limited(**domain):
        made = program(
            [2], ("t", "tanh", ["x"]), ("y", "min", ["t", "top"]), top=np.float32([2, 3])
        )
        made["inputs"]["x"] |= domain
        return made

    programs = {"bare": limited(), "stated": limited(domain=[-9, 9])}
    result = verify(*build_programs(tmp_path, HOST, programs))
    assert [each.verification.status for each in result.programs] == ["not_run", "passed"]


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_masks_of_the_lowest_number_pass(tmp_path, kind, dtype):
    lowest = np.finfo(dtype).min
    mask, ports = np.triu(np.full((4, 4), lowest), 1), f"({kind}[4,4] x) => ({kind}[4,4] y)"
    models = {
        name: parse(f"{ports} {{{nodes}}}", k=mask, w=weights(4, 4, dtype=dtype))
        for name, nodes in {
            "softmax": "s = Add(x, k) y = Softmax(s)",
            "log_softmax": "s = Add(x, k) y = LogSoftmax(s)",
            "after_a_product": "m = MatMul(x, w) s = Add(m, k) y = Softmax(s)",
            "as_the_output": "y = Add(k, x)",
        }.items()
    }
    result = verify(*build_models(tmp_path, HOST, models))
    assert [each.verification.reason for each in result.programs] == [None] * len(models)


@pytest.mark.slow
def test_a_mask_made_from_an_input_passes(tmp_path):
    steps = [("off", "sub", [1, "keep"]), ("k", "mul", ["off", float(np.finfo("f").min)])]
    made = program([4], *steps, ("s", "add", ["x", "k"]), ("y", "softmax", ["s"]))
    made["inputs"]["keep"] = {"shape": [4]}
    np.savez(tmp_path / "s.npz", x=weights(2, 4), keep=[[1, 1, 0, 0], [1, 1, 1, 0]])
    programs = {"bare": made, "sampled": made | {"samples": "s.npz"}}
    assert verify(*build_programs(tmp_path, HOST, programs)).verification.reason is None

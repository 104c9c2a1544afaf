"""A wrong program fails, and a right one passes however badly it is conditioned."""

import json

import numpy as np
import pytest

from orchestrator import toolchain
from tests.marks import slow
from tests.support import build_library, build_programs, dense_layers
from tests.verify import tamper
from tests.verify.programs import program
from tests.verify.tamper import change_weight, verify

HOST = "x86_64-sse2"


@pytest.mark.parametrize(
    ("runner", "target"),
    [
        ("native", HOST),
        slow("qemu", "armv7-neon"),
        slow("embedded", "aarch64-neon"),
        slow("docker", HOST),
    ],
)
def test_every_runner_passes_a_network_and_catches_a_weight(tmp_path, use_runner, runner, target):
    use_runner(runner, target)
    net = dense_layers([12, 20, 4], "tanh")
    profiled = dense_layers([3, 5], seed=1) | {"gen_hlo_profile_printer_data": True}
    folder, manifest = build_programs(tmp_path, target, {"net": net, "profiled": profiled})
    assert verify(folder, manifest, runner).verification.status == "passed"
    weight = net["constants"]["w0"][5, 7]
    result = verify(folder, change_weight(folder, manifest, weight, weight * 1.01), runner)
    assert [each.verification.status for each in result.programs] == ["failed", "passed"]
    assert result.verification.reason.startswith("demo_net: y[0][")


@pytest.mark.slow
def test_one_weight_shows_through_nine_wide_layers(tmp_path):
    net = dense_layers([640] * 10)
    for name, array in net["constants"].items():
        array *= 2**0.5 if name[0] == "w" else 0.1
    folder, manifest = build_programs(tmp_path, HOST, {"net": net})
    assert verify(folder, manifest).verification.status == "passed"
    first = net["constants"]["w0"]
    values, counts = np.unique(first, return_counts=True)
    typical = values[(counts == 1) & (values > first.std())][0]
    result = verify(folder, change_weight(folder, manifest, typical, typical * 1.1))
    assert result.verification.status == "failed"


SUM = {"fn": "sum", "axis": -1}
HARD = {
    "equal_terms": program(
        [20000], ("z", "mul", ["x", 0]), ("c", "add", ["z", 0.1]), ("y", "reduce", ["c"], SUM)
    ),
    "step_filter": program(
        [4096], ("a", "abs", ["x"]), ("y", "matmul", ["a", "w"]), w=np.repeat([1.0, -1], 2048)
    ),
    "on_the_kink": program(
        [50, 9],
        ("s", "softmax", ["x"]),
        ("t", "reduce", ["s"], SUM),
        ("d", "sub", ["t", 1]),
        ("r", "relu", ["d"]),
        ("y", "sqrt", ["r"]),
    ),
    "log_of_nearly_zero": program(
        [64], ("s", "tanh", ["x"]), ("d", "sub", [1, "s"]), ("a", "abs", ["d"]), ("y", "log", ["a"])
    ),
    "masked": program(
        [4, 4],
        ("m", "add", ["x", "mask"]),
        ("y", "softmax", ["m"]),
        mask=np.triu(np.full((4, 4), -np.inf), 1),
    ),
    "overflow": program([64], ("e", "exp", ["x"]), ("f", "exp", ["e"]), ("y", "div", ["e", "f"])),
    "far_from_zero": program([3, 300], ("s", "add", ["x", 1e4]), ("y", "layer_norm", ["s"])),
    "long_product": program([3, 500], ("y", "reduce", ["x"], SUM | {"fn": "prod"})),
    "narrow_domain": program(
        [200],
        ("d", "sub", ["x", 100]),
        ("l", "log", ["d"]),
        ("y", "reduce", ["l"], SUM),
        dtype="f64",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"optimize_for_size": True}])
def test_badly_conditioned_programs_pass(tmp_path, options):
    result = verify(*build_programs(tmp_path, HOST, HARD, option_sets={"set": options}))
    reasons = {each.name: each.verification.reason for each in result.programs}
    # All that this one gives is rounding noise, so it does not fail, but shows nothing either.
    assert "50 of its 50 numbers are unchecked" in reasons.pop("on_the_kink")
    assert set(reasons.values()) == {None}


@pytest.mark.slow
def test_a_program_that_only_gives_nan_has_not_been_checked(tmp_path):
    hopeless = program([4], ("t", "tanh", ["x"]), ("d", "sub", ["t", 2]), ("y", "sqrt", ["d"]))
    result = verify(*build_programs(tmp_path, HOST, {"fine": dense_layers([2, 2]), "no": hopeless}))
    assert [each.verification.status for each in result.programs] == ["passed", "not_run"]
    assert result.verification.status == "not_run"
    assert "demo_no: output y was NaN" in result.verification.reason


def substitute(folder, manifest, body):
    source = f"void demo_p(float *x, float *y, float *scratch) {{ {body} }}"
    toolchain.run(
        "clang", "-O1", "-c", "-x", "c", "-", "-o", "demo.o", folder=folder, source=source
    )
    programs = [manifest.programs[0].model_copy(update={"stack_bytes": 256})]
    return tamper.reseal(folder, manifest.model_copy(update={"programs": programs}))


@pytest.mark.parametrize(
    ("body", "words"),
    [
        slow("*y = *x < 0 ? 0 : *x; scratch[15] = 1;", None),
        ("*y = *x < 0 ? 0 : *x; scratch[16] = 1;", "4 bytes past the end of scratch"),
        slow("*y = (*x < 0 ? 0 : *x) + 0 * *scratch;", "y[0] is nan"),
        slow("*y = *x = *x < 0 ? 0 : *x;", "changed input x"),
        slow("*y = *x > 0 ? *x : 0;", "with one nan"),
    ],
)
def test_what_a_program_may_do(tmp_path, body, words):
    steps = ("h", "matmul", ["x", "out"]), ("a", "matmul", ["h", "back"]), ("y", "relu", ["a"])
    relu = program([1], *steps, out=np.full((1, 16), 0.25), back=np.full((16, 1), 0.25))
    folder, manifest = build_programs(tmp_path, HOST, {"p": relu})
    assert manifest.programs[0].scratch_bytes == 64
    verdict = verify(folder, substitute(folder, manifest, body)).verification
    assert words in verdict.reason if words else verdict.status == "passed"


@pytest.mark.slow
@pytest.mark.parametrize(("stray", "status"), [("0", "passed"), ("0 * y[0]", "failed")])
def test_a_nan_must_keep_to_its_lane(tmp_path, stray, status):
    steps = ("m", "matmul", ["x", "w"]), ("y", "clip", ["m", -1, 1])
    made = program([2], *steps, w=np.float32([[1, 1], [1, -1]]))
    built = build_programs(tmp_path, HOST, {"p": made})
    body = f"""
        float m[] = {{x[0] + x[1], x[0] - x[1]}};
        for (int i = 0; i < 2; i++) y[i] = m[i] < -1 ? -1 : m[i] > 1 ? 1 : m[i];
        y[1] += {stray};
    """
    assert verify(built[0], substitute(*built, body)).verification.status == status


@pytest.mark.parametrize(
    "damage",
    [
        lambda graph: graph["steps"].reverse(),
        slow(lambda graph: graph["steps"][0].update(op="eval")),
        slow(lambda graph: graph["constants"].update(w0=[1 << 40, 2])),
        slow(lambda graph: graph["constants"].pop("b0")),
        slow(lambda graph: graph.update(outputs=["p0"])),
        slow(lambda graph: graph.clear()),
    ],
)
def test_a_damaged_reference_fails(tmp_path, damage):
    folder, manifest = build_programs(tmp_path, HOST, {"p": dense_layers([2, 2])})
    path = folder / "reference/p.graph.json"
    graph = json.loads(path.read_bytes())
    damage(graph)
    path.write_text(json.dumps(graph))
    assert "differs from the manifest" in verify(folder, manifest).verification.reason
    verdict = verify(folder, tamper.rehash(folder, manifest)).verification
    assert verdict.status == "failed"
    assert "graph" in verdict.reason


def test_the_reference_is_reproducible(tmp_path):
    first, second = (
        build_programs(tmp_path / name, target, {"p": dense_layers([3, 2])})[1].files
        for name, target in (("a", HOST), ("b", "aarch64-neon"))
    )
    for name in ("reference/p.graph.json", "reference/p.weights.bin"):
        assert first[name] == second[name]


@pytest.mark.slow
def test_a_chain_deeper_than_pythons_stack(tmp_path):
    steps = [
        (f"s{i + 1}", "add" if i % 2 else "max", [f"s{i}" if i else "x", 0.1]) for i in range(1500)
    ]
    result = verify(*build_programs(tmp_path, HOST, {"p": program([4], *steps)}))
    assert result.verification.status == "passed"


@pytest.mark.slow
@pytest.mark.parametrize("target", [HOST, "armv7-neon"])
def test_reductions_pass(tmp_path, target):
    specs = {
        f"{fn}_{dtype}_{number}": {"op": "reduce", "fn": fn, "dtype": dtype, **where}
        for fn in ("sum", "prod", "min", "max")
        for dtype in ("f32", "f64", "i32")
        for number, where in enumerate([{"shape": 700}, {"shape": [5, 3, 9], "axes": [0, 2]}])
    }
    assert verify(*build_library(tmp_path, target, specs)).verification.reason is None


@pytest.mark.parametrize(
    ("fn", "start", "combine"),
    [("prod", "1", "r * x[i]"), slow("max", "x[0]", "x[i] > r || x[i] != x[i] ? x[i] : r")],
)
def test_a_reduction_that_skips_a_term_fails(tmp_path, fn, start, combine):
    folder, manifest = build_library(tmp_path, HOST, {"r": {"op": "reduce", "fn": fn, "shape": 99}})
    for skipped, status in ((-1, "passed"), (41, "failed")):
        source = f"""void demo_r(const float *x, float *y) {{
            float r = {start};
            for (int i = 0; i < 99; i++) if (i != {skipped}) r = {combine};
            *y = r;
        }}"""
        result = verify(folder, tamper.substitute(folder, manifest, source))
        assert result.verification.status == status

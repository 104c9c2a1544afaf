"""State, streams and run-time weights, through the commands and the generated C++."""

import json
import subprocess

import numpy as np
import pytest

from benchmarks import nam_writer
from orchestrator.recipe.load import load_recipes
from orchestrator.source.problems import SourceError
from tests.program.importers.nam import making as nam
from tests.program.stream.programs import STATEFUL, STREAMS, at_run_time
from tests.program.stream.test_verdicts import doubts
from tests.support import build_programs, run_orch, write_programs

FIR = STREAMS["fir"]
TAPS = FIR["constants"]["w"].ravel()
SIGNAL = np.random.default_rng(0).normal(0, 1, (6, 1, 1, 11)).astype(np.float32)
FILTERED = np.convolve(SIGNAL.ravel(), TAPS[::-1])[: SIGNAL.size].reshape(SIGNAL.shape)
ONES = np.ones((3, 4))
SMOOTHED = ONES * [[1], [1.9], [2.71]]
BUILD = "build/demo/x86_64-sse2/default"


@pytest.fixture(scope="module")
def project(tmp_path_factory, needs_cpu):
    needs_cpu("x86_64-sse2")
    folder = tmp_path_factory.mktemp("project")
    programs = {"fir": at_run_time(STREAMS)["fir"], "smooth": STATEFUL["smooth"]}
    write_programs(folder / "recipes", programs, targets=["x86_64-sse2"])
    built = run_orch("build", "--require-verified", cwd=folder, env={"COLUMNS": "120"})
    assert built.returncode == 0, built.stdout + built.stderr
    return folder, built.stdout


def test_tables_and_the_manifest_show_state_and_weights(project):
    folder, printed = project
    fir, smooth = json.loads((folder / BUILD / "manifest.json").read_text())["programs"]
    assert (smooth["state_bytes"], smooth["weights_bytes"]) == (16, 0)
    assert fir["weights"] == [{"name": "w", "dtype": "f32", "shape": [1, 1, 20], "offset_bytes": 0}]
    rows = {line.split()[0]: line.split() for line in reversed(printed.splitlines()) if line}
    assert rows["program"][4:7] == ["scratch", "state", "weights"]
    assert rows["fir"][4:7] == [str(fir[f"{each}_bytes"]) for each in rows["program"][4:7]]
    assert rows["smooth"][5:7] == ["16", "-"]
    assert "f32[1, 1, frames]" in printed


def test_a_budget_for_state(project, tmp_path):
    keys = {"targets": ["x86_64-sse2"], "budgets": [{"state_bytes": 15}]}
    write_programs(tmp_path / "recipes", {"smooth": STATEFUL["smooth"]}, **keys)
    built = run_orch("build", "--no-verify", cwd=tmp_path, env={"COLUMNS": "200"})
    assert built.returncode == 1
    assert "state_bytes of demo_smooth is 16, which is 1 over the budget of 15" in built.stdout


@pytest.mark.parametrize(
    ("name", "x", "y"), [("fir", SIGNAL, FILTERED), ("smooth", ONES, SMOOTHED)]
)
def test_run_makes_successive_calls_after_one_reset(project, tmp_path, name, x, y):
    np.savez(tmp_path / "in.npz", x=x)
    ran = run_orch("run", project[0] / BUILD, name, "in.npz", "--out", "out.npz", cwd=tmp_path)
    assert ran.returncode == 0, ran.stderr
    assert np.load(tmp_path / "out.npz")["y"] == pytest.approx(y, abs=1e-5)


@pytest.mark.parametrize(
    ("program", "x", "y"), [(FIR, SIGNAL, FILTERED), (STATEFUL["smooth"], ONES, SMOOTHED)]
)
def test_samples_are_successive_calls(tmp_path, program, x, y):
    np.savez(tmp_path / "right.npz", x=x, y=y)
    np.savez(tmp_path / "each_from_a_reset.npz", x=x[:1].repeat(2, 0), y=y[:1].repeat(2, 0))
    programs = {
        name: program | {"samples": f"{name}.npz"} for name in ("right", "each_from_a_reset")
    }
    found = doubts(tmp_path, "x86_64-sse2", programs)
    assert "right" not in found
    assert found["each_from_a_reset"].startswith("by the samples' own outputs, y[1]")


@pytest.mark.parametrize(
    ("shapes", "words"),
    [
        ({"x": (3, 50_000)}, "at most 131072 frames in all"),
        ({"x": (200,)}, r"expected the shape \[calls, frames\]"),
        ({"x": (1, 200), "y": (1, 199)}, "give your framework 1 frames of silence first"),
    ],
)
def test_samples_that_do_not_suit_a_stream(tmp_path, shapes, words):
    np.savez(tmp_path / "own.npz", **{name: np.zeros(shape) for name, shape in shapes.items()})
    program = STREAMS["difference"] | {"samples": "own.npz"}
    with pytest.raises(SourceError, match=words):
        load_recipes([write_programs(tmp_path, {"p": program})])


def test_explain_shows_the_rings_the_reset_and_the_pack(project):
    printed = run_orch("explain", "recipes/demo.yaml", "fir", "--passes", cwd=project[0]).stdout
    lines = [line.strip() for line in printed.splitlines()]
    assert {"for each pass over the frames", "reset", "pack"} <= set(lines)
    assert "[(t - 19 + 1*tap) % 80]" in printed


@pytest.mark.slow
def test_bench_times_and_counts_a_block(project):
    flags = ("--target=x86_64-sse2", "--target=cortex-m4", "--count=48", "--json")
    results = json.loads(run_orch("bench", *flags, cwd=project[0]).stdout)
    for build in (*results["builds"], *results["counts"]):
        assert [each["frames"] for each in build["programs"]] == [48, None]
    assert 48 * 20 < results["counts"][0]["programs"][0]["instructions"] < 48 * 20 * 8


def test_a_change_of_initial_state_or_of_weights_makes_a_build_stale(tmp_path):
    def digests(**keys):
        _, manifest = build_programs(tmp_path, "x86_64-sse2", {"p": STATEFUL["shift"] | keys})
        return manifest.recipe_digests["programs.p.graph"]

    other_start = {"line": STATEFUL["shift"]["state"]["line"] | {"initial": 1}}
    assert len({digests(), digests(state=other_start), digests(weights="runtime")}) == 3


def test_init_writes_a_recipe_for_a_container(tmp_path):
    nam.save(nam_writer.container(nam_writer.wavenet(), nam_writer.lstm()), tmp_path, "My Amp")
    assert run_orch("init", "--from", "My Amp.nam", cwd=tmp_path).returncode == 0
    (recipe,) = load_recipes([tmp_path / "recipes" / "My_Amp.yaml"])
    assert "lstm" in [step.op.name for step in recipe.programs[0].graph.steps]
    (tmp_path / "cut.nam").write_text(json.dumps(nam_writer.lstm() | {"weights": [0.5]}))
    refused = run_orch("init", "--from", "cut.nam", cwd=tmp_path)
    assert refused.returncode == 2
    assert "expected 70" in refused.stderr


@pytest.mark.needs("g++")
def test_each_object_of_the_class_owns_its_state(project, tmp_path):
    source = """
        #include <cstdio>
        #include <cstring>
        #include "demo.hpp"
        int main() {
            DemoSmooth first, second;
            first.arg_x(0) = second.arg_x(0) = 1;
            first.Run(), first.Run(), second.Run();
            std::printf("%.2f %.2f ", first.result_y(0), second.result_y(0));
            std::memcpy(second.state_data(), first.state_data(), first.state_size());
            first.Reset(), first.Run(), second.Run();
            std::printf("%.2f %.2f ", first.result_y(0), second.result_y(0));

            DemoFir fir;
            float taps[DEMO_FIR_WEIGHT_COUNT] = {}, x[3] = {1, 2, 3}, y[3];
            taps[18] = 10, taps[19] = 1;
            if (!fir.Run(x, y, 3)) std::printf("(%s) ", fir.error_msg());
            fir.SetWeights(taps);
            fir.Run(x, y, 3), fir.Run();
            std::printf("%g %g %g %g", y[0], y[1], y[2], fir.result_y(0, 0, 0));
        }"""
    (tmp_path / "main.cpp").write_text(source)
    built, strict = project[0] / BUILD, ["-std=c++11", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    subprocess.run(
        ["g++", *strict, "-I", built, "main.cpp", built / "libdemo.a"], cwd=tmp_path, check=True
    )
    printed = subprocess.check_output([tmp_path / "a.out"], text=True)
    assert printed == "1.90 1.00 1.00 2.71 (SetWeights was never called) 1 12 23 30"

"""`orch explain` shows what `orch build` compiles."""

import re

import onnx
import pytest
from onnx import helper

from orchestrator.pipeline.make import make_build
from tests.support import dense_layers, describe_programs, run_orch, write_programs

KERNELS = {
    "mm": {"op": "gemm", "m": 13, "n": 22, "k": 17, "layout": "col", "activation": "relu"},
    "sq": {"op": "gemm", "sweep": {"m": [2, 3]}, "n": 4, "k": 4},
    "total": {"op": "reduce", "fn": "sum", "shape": [9, 40], "axes": [1]},
    "tight": {"op": "gemm", "dtype": "i32", "m": 9, "n": 9, "k": 33},
    "shared": {"op": "gemm", "m": 3, "n": 8, "k": 4, "batch": 10, "stride_b": 0},
}
BLOCK = dense_layers([8, 8], "leaky_relu")
BLOCK["steps"]["out"] = {"op": "add", "args": ["y", "x"]}
PROGRAMS = {"block": BLOCK | {"outputs": ["out"]}, "deep": dense_layers([4] * 8)}
KEYS = {"targets": ["x86_64-avx2", "x86_64-auto"], "kernels": KERNELS}


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    return write_programs(tmp_path_factory.mktemp("explain"), PROGRAMS, **KEYS)


def sections(recipe, name, *flags, target="x86_64-avx2"):
    done = run_orch("explain", recipe, name, "--target", target, *flags)
    assert (done.returncode, done.stderr) == (0, "")
    parts = [part.split("\n") for part in done.stdout.strip().split("\n\n")]
    return [(title, [line[2:] for line in lines]) for title, *lines in parts]


@pytest.mark.slow
def test_a_kernels_plan_is_the_one_that_is_built(recipe, tmp_path):
    made = make_build(describe_programs(tmp_path, "x86_64-avx2", PROGRAMS, **KEYS), tmp_path / "b")
    for record in (each for each in made.kernels if each.name in KERNELS):
        plan = dict(sections(recipe, record.name))["plan"]
        assert plan[0].partition(",")[0] == f"{record.strategy} {record.tile}"
        assert any(line.startswith(f"compiled: {record.code_size_bytes} bytes") for line in plan)
    assert [path.name for path in recipe.parent.iterdir() if path.is_dir()] == []


def test_the_runners_up_follow_in_the_order_of_their_cost(recipe):
    _, (_, computation), (_, plan), (title, others) = sections(recipe, "mm", "--runners-up", "7")
    assert computation[1:] == [
        "  for m < 13, n < 22",
        "    acc: f32 = sum(k < 17: a[m + 13*k] * b[17*n + k])",
        "    c[m + 13*n] = relu(acc)",
    ]
    costs = [float(each) for each in re.findall(r"([\d.]+) cycles", "\n".join(plan + others))]
    assert title.startswith(f"runners-up, {len(costs) - 1} of ")
    assert len(costs) > 7
    assert costs == sorted(costs)


def test_a_residual_add_and_leaky_relu_are_part_of_the_product(recipe):
    found = dict(sections(recipe, "block"))
    assert "y: f32[1, 8] = leaky_relu(s0, alpha=0.01)" in found["graph"]
    (call,) = found["schedule"]
    pattern = r"out = gemm0\(x, w0, b0, x\)  \[\S+ \d+x\d+ k\d+\]  # p0, s0, y, out"
    assert re.fullmatch(pattern, call)
    assert "    c[n] = leaky_relu(acc, 0.01) + x0[n]" in found["gemm0"]


def test_the_program_is_printed_after_each_pass(recipe):
    found = dict(sections(recipe, "deep", "--passes"))
    passes = [title.removeprefix("after ") for title in found if title.startswith("after ")]
    assert passes == [
        *("lowering", "factor sharing", "layouts", "scale folding", "fusion"),
        *("bufferization", "constant sharing", "sparsity", "memory planning", "rerolling"),
    ]
    assert found["after fusion"].count("matmul") == 7
    assert "%temp0" in found["after bufferization"][0]
    assert "scratch+0" in found["after memory planning"][1]
    assert found["after rerolling"][2].startswith("loop of 5 iterations")


def test_each_kernel_of_a_sweep_is_shown_for_each_variant(recipe):
    titles = [title for title, _ in sections(recipe, "sq", target="x86_64-auto")]
    assert [title for title in titles if title.startswith("kernel")] == [
        f"kernel sq_{m}x4x4 in demo/x86_64-auto:x86_64-{variant}/default"
        for variant in ("avx512", "avx2", "sse2")
        for m in (2, 3)
    ]


@pytest.mark.slow
def test_a_variants_stack_is_the_one_in_the_manifest(recipe, tmp_path):
    """It includes the test of the CPU that the first call makes."""
    kernels = {"mm": KERNELS["mm"]}
    build = describe_programs(tmp_path, "x86_64-auto", {"deep": PROGRAMS["deep"]}, kernels=kernels)
    variants = make_build(build, tmp_path / "b").variants
    for name, kind, section in (("mm", "kernels", "plan"), ("deep", "programs", "program")):
        printed = sections(recipe, name, target="x86_64-auto")
        text = " ".join(" ".join(lines) for title, lines in printed if title.startswith(section))
        built = [str(getattr(each, kind)[0].stack_bytes) for each in variants]
        assert re.findall(r"(\d+) of stack", text) == built


def test_a_models_names_cannot_pass_for_lines_or_escapes(tmp_path):
    x, y = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [3])
        for name in ("a\nb", "\x1b[2J[bold]")
    )
    graph = helper.make_graph([helper.make_node("Relu", [x.name], [y.name])], "g", [x], [y])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])
    onnx.save(model, tmp_path / "m.onnx")
    found = dict(sections(write_programs(tmp_path, {"m": {"onnx": "m.onnx"}}), "m"))
    assert found["graph"][0] == r"input a\nb: f32[3]"
    assert found["graph"][-1] == r"output \x1b[2J[bold]"


def test_a_batch_that_became_rows_is_named(recipe):
    assert dict(sections(recipe, "shared"))["plan"][0].endswith(", b0 merged into m")


@pytest.mark.slow
def test_a_build_that_will_fail_its_stack_limit_is_pointed_out(tmp_path):
    options = {"max_stack_bytes": 16, "gemm_tile_size": "8:2:8"}
    kernels = {"mm": {"op": "gemm", "m": 16, "n": 64, "k": 64, "options": options}}
    programs = {"net": dense_layers([40, 64, 3]) | {"options": {"max_stack_bytes": 0}}}
    recipe = write_programs(tmp_path, programs, kernels=kernels, targets=["aarch64-neon"])
    for name, limit in (("mm", 16), ("net", 0)):
        printed = run_orch("explain", recipe, name).stdout
        assert f"over max_stack_bytes, which is {limit}, so `orch build` will fail" in printed
        assert ("of them in an inner loop" in printed) == (name == "mm")


def test_a_wrong_name_gets_a_suggestion(recipe):
    done = run_orch("explain", recipe, "blok", "--target", "aarch64-neon")
    assert (done.returncode, done.stdout) == (2, "")
    assert "no kernel or program 'blok'; did you mean 'block'?" in done.stderr

"""A build ships only while it is what its recipe asks for."""

import dataclasses
import shutil
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

from orchestrator import manifest
from orchestrator.errors import OrchError
from orchestrator.pipeline.digests import recipe_digests
from orchestrator.pipeline.make import make_build
from orchestrator.pipeline.records import target_record
from orchestrator.program.model import Program
from orchestrator.program.stored import load_reference, write_reference
from orchestrator.recipe.load import load_recipes
from orchestrator.release import staleness
from orchestrator.release.validate import validate_release
from orchestrator.target import catalog, probe
from tests.manifest.stored.project import unpack
from tests.program.importers.onnx.making import parse, save
from tests.program.random_graphs import random_program
from tests.release.project import edit_manifest, succeed
from tests.support import build_library, describe_programs, run_orch

RECIPE, BUILD = Path("recipes/old.yaml"), Path("build/old/x86_64-sse2/default")
MV = "  mv: {op: gemv, m: 2, k: 3, options: {optimize_for_size: true}}\n"
TOTAL = "  total: {op: reduce, fn: sum, shape: [4]}\n"
SWEEP = "  sq: {op: gemm, sweep: {m: [1, 2]}, n: 2, k: 2}\n"
UNSWEPT = "".join(f"  sq_{m}x2x2: {{op: gemm, m: {m}, n: 2, k: 2}}\n" for m in (1, 2))
LAYER, MODEL = "programs.layer", "programs.model"


@pytest.fixture(scope="module")
def projects(tmp_path_factory):
    """One recipe with its builds, as orch 0.1.0 made them and as they are made now."""
    stored, fresh = (unpack(tmp_path_factory.mktemp(name)) for name in ("stored", "fresh"))
    shutil.rmtree(fresh / "build")
    succeed("build", "--target", "x86_64-sse2", "--no-verify", "--jobs", "1", cwd=fresh)
    shutil.rmtree(stored / "build/old/cortex-m4")
    return {"stored": stored, "fresh": fresh}


@pytest.fixture(autouse=True, params=["stored", "fresh"])
def _in_a_project(request, projects, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(projects[request.param], tmp_path / "project"))


fresh_only = pytest.mark.parametrize("_in_a_project", ["fresh"], indirect=True)


def edit(old, new):
    text = RECIPE.read_text()
    assert old in text
    RECIPE.write_text(text.replace(old, new))


def accepted():
    return [
        each.manifest.id
        for each in validate_release([Path("build")], ["*"], load_recipes([RECIPE]))
    ]


def refusal():
    with pytest.raises(OrchError) as caught:
        accepted()
    return str(caught.value)


@pytest.mark.parametrize(
    ("old", "new", "part"),
    [
        ("n: 3", "n: 4", "kernels"),
        ("{optimize_for_size: true}", "{}", "kernels"),
        (MV + TOTAL, TOTAL + MV, "kernels"),
        ("m: [1, 2]", "m: [2, 1]", "kernels and lookups"),
        (SWEEP, UNSWEPT, "lookups"),
        ("kernels:", "visibility: hidden\nkernels:", "visibility"),
        ("0.125", "0.126", f"{LAYER}.graph"),
        ("shifted, 0.5", "shifted, 0.25", f"{LAYER}.graph"),
        ("op: add", "op: sub", f"{LAYER}.graph"),
        ("op: softmax", "op: softmax, axis: 0", f"{LAYER}.graph"),
        ("[1, 3]", "[3]", f"{LAYER}.graph"),
        ("outputs: [y]", "outputs: [y, half]", f"{LAYER}.graph"),
        ("robot::Layer", "Layer", f"{LAYER}.cpp_class"),
        ("index: true", "index: false", f"{LAYER}.gen_name_to_index"),
        ("shape: true", "shape: false", f"{LAYER}.gen_program_shape"),
        ("data: true", "data: false", f"{MODEL}.gen_hlo_profile_printer_data"),
        ("    dims:", "    gen_name_to_index: true\n    dims:", f"{MODEL}.gen_name_to_index"),
        ("    dims:", "    options: {fast_math: true}\n    dims:", f"{MODEL}.options"),
        ("batch: 2", "batch: 3", f"{MODEL}.graph"),
        ("  layer:", "  other:", "programs"),
    ],
)
def test_all_that_shapes_the_files_is_compared(old, new, part):
    edit(old, new)
    assert f"differs from {RECIPE} in its {part}; build it again" in refusal()


@fresh_only
@pytest.mark.parametrize("key", ["core: in-order", "l1_cache_bytes: 16384", "l2_cache_bytes: 0"])
def test_what_the_plans_were_made_for_is_compared(key):
    edit("x86_64-sse2", f"{{name: x86_64-sse2, base: x86_64-sse2, {key}}}")
    assert f"differs from {RECIPE} in its target; build it again" in refusal()


def test_a_new_domain_needs_a_new_verdict():
    edit("shape: [1, 3]", "shape: [1, 3], domain: [0, 9]")
    assert f"in its {LAYER}.samples or domains;" in refusal()


@pytest.mark.slow
@fresh_only
def test_samples_count_by_their_values():
    samples, x = RECIPE.with_name("samples.npz"), np.ones((4, 2, 3), np.float32)
    np.savez(samples, x=x)
    edit("    dims:", "    samples: samples.npz\n    dims:")
    succeed("build", "--target", "x86_64-sse2", "--no-verify", "--jobs", "1")
    np.savez_compressed(samples, x=x)
    assert accepted() == ["old/x86_64-sse2/default"]
    np.savez(samples, x=2 * x)
    assert f"in its {MODEL}.samples or domains;" in refusal()


def test_another_model_is_noticed():
    save(parse("(float[batch, 3] x) => (float[batch, 3] y) {y = Neg(x)}"), RECIPE.parent, "model")
    assert f"in its {MODEL}.graph" in refusal()


def test_what_shapes_no_file_is_not_compared():
    RECIPE.with_name("model.onnx").rename("moved.onnx")
    edit("model.onnx", "../moved.onnx\n    cpp_class: OldModel\n    options: {fast_math: false}")
    edit("n: 3", "n: '3', dtype: Float32")
    edit("cortex-m4]", "aarch64-neon]\nbudgets: {code_size_bytes: 100000}")
    assert accepted() == ["old/x86_64-sse2/default"]


def test_a_model_counts_however_it_was_folded():
    (recipe,) = load_recipes([RECIPE])
    layer, model = recipe.programs
    nudged = {name: np.nextafter(array, 9) for name, array in model.graph.constants.items()}
    model = dataclasses.replace(model, graph=dataclasses.replace(model.graph, constants=nudged))
    assert validate_release(
        [Path("build")], ["*"], [dataclasses.replace(recipe, programs=(layer, model))]
    )


@fresh_only
def test_a_stored_graph_reads_back_with_the_same_digest():
    """As the graphs of orch 0.1.0 must, whichever ops they have."""
    programs = {f"p{seed}": random_program(seed) for seed in range(60)}
    build = describe_programs(Path("random"), "x86_64-sse2", programs)
    read_back = []
    for program in build.programs:
        files = write_reference(program, Path("random"))
        graph = load_reference(program.name, {f: Path("random", f).read_bytes() for f in files})
        read_back.append(dataclasses.replace(program, graph=graph))
    assert recipe_digests(dataclasses.replace(build, programs=read_back)) == recipe_digests(build)


def test_a_key_that_is_added_later_counts_once_it_is_used():
    @dataclasses.dataclass(frozen=True)
    class Later(Program):
        stream: str | None = None

    def with_key(**key):
        (recipe,) = load_recipes([RECIPE])
        programs = [
            Later(**{f.name: getattr(p, f.name) for f in dataclasses.fields(p)}, **key)
            for p in recipe.programs
        ]
        return [dataclasses.replace(recipe, programs=programs)]

    assert validate_release([Path("build")], ["*"], with_key())
    with pytest.raises(OrchError, match=rf"in its {LAYER}\.stream"):
        validate_release([Path("build")], ["*"], with_key(stream="time"))


def test_a_build_that_the_recipe_dropped_is_refused():
    edit("x86_64-sse2, ", "")
    assert f"old/x86_64-sse2/default is not a build of {RECIPE}" in refusal()


@fresh_only
def test_digests_stay_as_stored_builds_have_them():
    """If a renamed field or class fails this, digest it under its earlier name."""
    (recipe,) = load_recipes([RECIPE])
    digests = recipe_digests(recipe.build(recipe.targets[0], "default"))
    assert digests == manifest.read(BUILD).recipe_digests
    parts = ("kernels", f"{LAYER}.graph", f"{MODEL}.graph")
    assert [digests[part][:12] for part in parts] == [
        "4bc95410b757",
        "bae090822073",
        "e4365d952bfa",
    ]


@fresh_only
def test_a_target_that_a_flag_added_is_held_to_the_recipe_too():
    shutil.rmtree("build")
    (recipe,) = load_recipes([RECIPE])
    build = recipe.build(catalog.load("x86_64-avx2"), "default")
    make_build(build, Path("build", build.id))
    assert accepted() == [build.id]
    edit("n: 3", "n: 4")
    assert f"{build.id} differs" in refusal()


@pytest.mark.slow
@fresh_only
def test_the_recipes_folder_is_the_default():
    edit_manifest(BUILD, verification={"status": "passed"})
    assert "old/cortex-m4/default is not packaged" in succeed("package").stderr
    assert "old/cortex-m4/default is missing" in run_orch("package", "--recipe", RECIPE).stderr
    edit("0.125", "0.25")
    stale = run_orch("package", "--out", "new")
    assert (stale.returncode, "differs from" in stale.stderr) == (1, True)
    RECIPE.write_text("kernels: [")
    unreadable = run_orch("package", "--out", "new")
    assert (unreadable.returncode, "--no-recipe" in unreadable.stderr) == (2, True)
    assert not Path("new").exists()
    succeed("package", "--no-recipe")


@fresh_only
def test_a_build_of_a_model_records_the_version_of_onnx(tmp_path):
    assert manifest.read(BUILD).tools["onnx"] == version("onnx")
    _, without_model = build_library(tmp_path, "x86_64-sse2", {"mm": {"m": 1, "n": 1, "k": 1}})
    assert "onnx" not in without_model.tools


def test_another_length_of_sve_vectors_is_noticed():
    short, long = (
        probe.resolve("mine", "aarch64-linux-gnu", None, ["+sve"], None, bits)
        for bits in (256, 512)
    )
    assert staleness._is_record_of(target_record(short), short)
    assert not staleness._is_record_of(target_record(short), long)

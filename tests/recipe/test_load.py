"""What a right recipe means."""

import re
from pathlib import Path

import pytest

from orchestrator.errors import UsageError
from orchestrator.recipe.request import find_recipes

KERNELS = "kernels: {mm: {op: gemm, m: 4, n: 5, k: 6}}\n"
DOCS = Path(__file__).parents[2] / "docs"


def test_defaults(load):
    recipe = load(KERNELS, "my-dsp.v2.yml")
    assert (recipe.name, recipe.version) == ("my_dsp_v2", "0.0.0")
    assert [target.name for target in recipe.targets] == ["x86_64-avx2", "aarch64-neon"]
    assert {name: each.given() for name, each in recipe.option_sets.items()} == {"default": {}}


def test_sweeps_in_both_forms(load):
    recipe = load("""
        kernels:
          sq: {op: gemm, sweep: {m: [4, 8], n: [9, 10]}, k: 9}
          grad: {op: gemm, sweep: [{m: 4, n: 16, k: 4}, {m: 5, n: 25, k: 5}]}
          one: {op: gemm, m: 1, n: 1, k: 1}
    """)
    build = recipe.build(recipe.targets[0], "default")
    assert {each.symbol: [k.symbol for k in each.kernels] for each in build.lookups} == {
        "demo_sq_find": ["demo_sq_4x9x9", "demo_sq_4x10x9", "demo_sq_8x9x9", "demo_sq_8x10x9"],
        "demo_grad_find": ["demo_grad_4x16x4", "demo_grad_5x25x5"],
    }
    assert len(build.kernels) == 7
    assert build.kernels[1].spec.shape_key == (4, 10, 9)


def test_a_kernels_options_lie_over_the_sets_under_either_spelling(load):
    recipe = load("""
        option_sets:
          small: {xla_cpu_optimize_for_size: , optimize_for_size: yes, k_tiling_factor: 2}
        kernels:
          cold: {op: gemm, m: 1, n: 1, k: 1}
          hot: {op: gemm, m: 1, n: 1, k: 1, options: {xla_cpu_optimize_for_size: false}}
    """)
    cold, hot = recipe.build(recipe.targets[0], "small").kernels
    assert cold.options.given() == {"optimize_for_size": True, "k_tiling_factor": 2}
    assert hot.options.given() == {"optimize_for_size": False, "k_tiling_factor": 2}


def test_target_files_and_bases(load, write):
    write("{base: x86_64-avx2, features: '-fma, avxvnni', runs_on: big}", "my böards/family.yaml")
    write("base: family.yaml\nfeatures: [-avx2]\ndescription: Mine", "my böards/mine.yaml")
    listed = "[my böards/mine.yaml, {name: b, base: a}, {name: a, triple: arm64-linux-gnu}]"
    mine, b, a = load(f"{KERNELS}targets: {listed}").targets
    assert (mine.name, mine.cpu, mine.runs_on) == ("mine", "x86-64-v3", "big")
    assert mine.features == ("-fma", "+avxvnni", "-avx2")
    assert not mine.facts.has_fma
    assert (b.name, b.triple) == ("b", a.triple)


def test_finding_recipes(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match="orch init"):
        find_recipes([])
    for name in ("b.yml", "a.yaml", "._a.yaml", "notes.md", "boards/mine.yaml"):
        write("", f"recipes/{name}")
    assert find_recipes([]) == [Path("recipes/a.yaml"), Path("recipes/b.yml")]
    assert len(find_recipes([Path("recipes"), tmp_path / "recipes/a.yaml"])) == 2
    with pytest.raises(UsageError, match="no such recipe: gone"):
        find_recipes([Path("gone")])


@pytest.mark.parametrize("page", ["recipes.md", "targets.md", "dispatch.md", "floating-point.md"])
def test_the_examples_in_the_docs_load(load, page):
    examples = re.findall(r"```yaml\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    assert examples
    for example in examples:
        assert load(example if "kernels:" in example else example + KERNELS).kernel_count


def test_a_target_file_as_windows_and_word_processors_leave_it(write, load):
    write("base: aarch64-neon\ndescription: |\n  My\u00a0board,\n  rev. B\n", "boards/mine.yaml")
    recipe = load("targets: boards\\mine.yaml\nkernels: {mm: {op: gemm, m: 4, n: 4, k: 4}}")
    assert [(t.name, t.description) for t in recipe.targets] == [("mine", "My board, rev. B")]

"""`orch init`, `orch check` and `orch schema`, as a user runs them."""

import json

from orchestrator import resources
from orchestrator.recipe.load import load_recipes
from orchestrator.recipe.request import find_recipes
from orchestrator.target import catalog
from tests.support import run_orch


def test_init_gives_recipes_that_check_and_never_overwrites(tmp_path):
    project = tmp_path / "my prøject"
    assert run_orch("init", project).returncode == 0
    checked = run_orch("check", cwd=project)
    assert checked.returncode == 0
    assert "audio 1.0.0: ok, 4 kernels, 13 targets, 13 builds" in checked.stdout
    (project / "recipes/audio.yaml").write_text("mine")
    (project / "recipes/control.yaml").unlink()
    assert run_orch("init", cwd=project).returncode == 0
    assert (project / "recipes/audio.yaml").read_text() == "mine"
    assert (project / "recipes/control.yaml").exists()


def test_init_where_a_file_is_in_the_way(tmp_path):
    (tmp_path / "recipes").write_text("mine")
    finished = run_orch("init", tmp_path)
    assert finished.returncode == 2
    assert "a file is in the way" in finished.stderr


def test_check_reports_mistakes_and_writes_nothing(write, tmp_path):
    path = write("kernels:\n  mm: {op: gemm, dtype: '[red]', m: 0, n: 1, k: 1}")
    finished = run_orch("check", path.name, cwd=tmp_path)
    assert (finished.returncode, finished.stdout) == (2, "")
    assert "demo.yaml:2: kernels.mm.m: expected" in finished.stderr
    assert "'[red]'" in finished.stderr
    assert list(tmp_path.iterdir()) == [path]


def test_accented_paths_in_an_ascii_locale(write):
    write("base: x86_64-sse2", "böards/mine.yaml")
    path = write("targets: [böards/mine.yaml]\nkernels: {mm: {op: gemm, m: 1, n: 1, k: 1}}")
    finished = run_orch("check", path, env={"LC_ALL": "C", "PYTHONUTF8": "0"})
    assert (finished.returncode, finished.stderr) == (0, "")


def test_schema_prints_json():
    assert json.loads(run_orch("schema").stdout)["title"] == "orch recipe"


def test_the_shipped_recipes_list_every_target():
    recipes = load_recipes(find_recipes([resources.RECIPES]))
    assert {target.name for each in recipes for target in each.targets} >= set(catalog.names())
    with_i8 = {target.name for each in recipes if each.multiplies_i8 for target in each.targets}
    assert with_i8 >= set(catalog.names())

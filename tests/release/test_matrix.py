import json
from pathlib import Path

import pytest

from orchestrator.errors import UsageError
from orchestrator.recipe.load import load_recipes
from orchestrator.recipe.request import Selection
from orchestrator.recipe.selection import select
from orchestrator.release.matrix import plan_rows
from tests.release.project import succeed
from tests.support import describe_build, run_orch

KERNELS = "kernels: {mm: {op: gemm, m: 2, n: 2, k: 2}}\n"


@pytest.fixture
def recipes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a b").mkdir()
    Path("a b/one.yaml").write_text(f"option_sets: {{fast: {{}}, small: {{}}}}\n{KERNELS}")
    own = "{name: aarch64-neon, base: aarch64-neon, runs_on: board}"
    Path("-two.yaml").write_text(f"name: two\ntargets: [x86_64-avx2, armv7-neon, {own}]\n{KERNELS}")
    return [tmp_path / "a b/one.yaml", "./-two.yaml"]


def rows_of(*arguments):
    (line,) = succeed("matrix", *arguments).stdout.splitlines()
    return json.loads(line)["include"]


def selected_by(row):
    arguments = row["args"]
    first_flag = arguments.index("--only")
    assert set(arguments[first_flag::2]) == {"--only"}
    recipes = load_recipes([Path(path) for path in arguments[:first_flag]])
    selection = Selection(only=tuple(arguments[first_flag + 1 :: 2]))
    return [build.id for build in select(recipes, selection, lambda _: False)]


def test_a_row_for_each_target_and_label(recipes):
    rows = rows_of(*recipes)
    assert [(row["name"], row["runs_on"], selected_by(row)) for row in rows] == [
        (
            "x86_64-avx2",
            "ubuntu-24.04",
            ["one/x86_64-avx2/fast", "one/x86_64-avx2/small", "two/x86_64-avx2/default"],
        ),
        ("armv7-neon", "ubuntu-24.04", ["two/armv7-neon/default"]),
        ("aarch64-neon", "ubuntu-24.04-arm", ["one/aarch64-neon/fast", "one/aarch64-neon/small"]),
        ("aarch64-neon-2", "board", ["two/aarch64-neon/default"]),
    ]
    assert rows[0]["args"][:2] == ["a b/one.yaml", "./-two.yaml"]


def test_selection_and_overrides(recipes):
    selection = ["--target", "x86_64-sse2", "--target", "aarch64-*", "--option-set", "f*"]
    rows = rows_of(*recipes, *selection, "--runs-on", "big", "--runs-on", "aarch64-*=arm")
    assert {row["runs_on"]: selected_by(row) for row in rows} == {
        "big": ["one/x86_64-sse2/fast"],
        "arm": ["one/aarch64-neon/fast"],
    }


@pytest.mark.parametrize("text", ["self-hosted,linux", "x86*=[self-hosted, 'linux']"])
def test_several_labels_are_a_list(text):
    (row,) = plan_rows([describe_build("x86_64-sse2", {})], {"demo": Path("d.yaml")}, [text], 9)
    assert row["runs_on"] == ["self-hosted", "linux"]


def test_an_empty_selection_is_an_error(recipes):
    finished = run_orch("matrix", *recipes, "--target", "z80")
    assert (finished.returncode, finished.stdout) == (2, "")


def test_many_targets_are_grouped_by_label(tmp_path):
    targets = [f"{{name: t{i}, base: x86_64-sse2, runs_on: r{i % 3}}}" for i in range(300)]
    for half in (0, 1):
        text = f"targets: [{', '.join(targets[half::2])}]\n{KERNELS}"
        (tmp_path / f"half{half}.yaml").write_text(text)
    rows = rows_of(tmp_path)
    assert len({row["name"] for row in rows}) == len(rows) <= 256
    placed = [(w, row["runs_on"]) for row in rows for w in row["args"] if w.endswith("/default")]
    wanted = [(f"half{i % 2}/t{i}/default", f"r{i % 3}") for i in range(300)]
    assert sorted(placed) == sorted(wanted)


@pytest.mark.parametrize(
    ("overrides", "max_jobs", "message"),
    [
        (["x86_64-*="], 9, "names no label"),
        (["arch64-neon=arm"], 9, "did you mean 'aarch64-neon'"),
        ([], 1, "2 runner labels do not fit"),
    ],
)
def test_impossible_plans(overrides, max_jobs, message):
    builds = [describe_build(target, {}) for target in ("x86_64-sse2", "aarch64-neon")]
    with pytest.raises(UsageError, match=message):
        plan_rows(builds, {"demo": Path("demo.yaml")}, overrides, max_jobs)

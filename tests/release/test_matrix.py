import io
import json
from contextlib import redirect_stdout
from pathlib import Path

import pytest

from orchestrator.cli.app import app
from orchestrator.errors import UsageError
from orchestrator.recipe.load import load_recipes
from orchestrator.recipe.request import Selection, find_recipes
from orchestrator.recipe.selection import select
from orchestrator.release.matrix import MAX_ARGS_CHARACTERS, plan_rows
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
    with redirect_stdout(io.StringIO()) as printed, pytest.raises(SystemExit) as ended:
        app(["matrix", *map(str, arguments)], prog_name="orch")
    assert not ended.value.code
    (line,) = printed.getvalue().splitlines()
    return json.loads(line)["include"]


def selected_by(row):
    arguments = row["args"]
    first_flag = arguments.index("--only")
    assert set(arguments[first_flag::2]) == {"--only"}
    recipes = load_recipes(find_recipes([Path(path) for path in arguments[:first_flag]]))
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


@pytest.mark.parametrize(
    ("target", "packages"),
    [
        ("x86_64-auto", ["bochs", "bochs-term", "qemu-user"]),
        ("riscv64-rvv", ["qemu-user"]),
        ("cortex-m55", ["qemu-system-arm"]),
        ("cortex-m4", []),
    ],
)
def test_a_row_names_the_emulators_that_its_builds_need(recipes, target, packages):
    (row,) = rows_of(recipes[0], "--target", target)
    assert row["apt_packages"] == packages


def test_selection_and_overrides(recipes):
    selection = ["--target", "x86_64-sse2", "--target", "aarch64-*", "--option-set", "f*"]
    rows = rows_of(*recipes, *selection, "--runs-on", "big", "--runs-on", "aarch64-*=arm")
    assert {row["runs_on"]: selected_by(row) for row in rows} == {
        "big": ["one/x86_64-sse2/fast"],
        "arm": ["one/aarch64-neon/fast"],
    }


def test_no_row_builds_what_is_skipped(recipes):
    skip = ["--skip", "*/small", "--skip", "*/aarch64-*", "--skip", "*/armv7-*"]
    rows = rows_of(*recipes, *skip, "--runs-on", "armv7-neon=board")
    built = [each for row in rows for each in selected_by(row)]
    assert built == ["one/x86_64-avx2/fast", "two/x86_64-avx2/default"]


@pytest.mark.parametrize("text", ["self-hosted,linux", "x86*=[self-hosted, 'linux']"])
def test_several_labels_are_a_list(recipes, text):
    (row,) = rows_of(recipes[0], "--target", "x86_64-sse2", "--runs-on", text)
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
        plan_rows(builds, {}, overrides, max_jobs)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "builds", "is_one_row"),
    [
        ([], 2560, True),
        (["--option-set", "*[02468]"], 1280, True),
        (["--only", "*[02468]/*/*[02468]", "--only", "*[13579]/*/*[13579]"], 1280, False),
    ],
)
def test_thousands_of_builds_fit_on_a_command_line(
    tmp_path, monkeypatch, flags, builds, is_one_row
):
    monkeypatch.chdir(tmp_path)
    Path("recipes").mkdir()
    sets = ", ".join(f"option_set_{i}: {{}}" for i in range(64))
    for i in range(40):
        text = f"targets: [x86_64-avx2]\noption_sets: {{{sets}}}\n{KERNELS}"
        Path(f"recipes/recipe_{i}.yaml").write_text(text)
    # It lacks the target, which a glob over the whole folder would give it.
    Path("recipes/other.yaml").write_text(f"targets: [cortex-m4]\n{KERNELS}")

    rows = [row for row in rows_of(*flags) if row["name"].startswith("x86_64")]

    assert (len(rows) == 1) == is_one_row
    assert all(len(json.dumps(row["args"], indent=2)) <= MAX_ARGS_CHARACTERS for row in rows)
    selected = [each for row in rows for each in selected_by(row)]
    assert len(selected) == len(set(selected)) == builds


def test_a_folder_stands_for_very_many_recipes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("recipes").mkdir()
    for i in range(300):
        Path(f"recipes/{'long_' * 8}{i}.yaml").write_text(f"targets: [x86_64-avx2]\n{KERNELS}")
    (row,) = rows_of()
    assert row["args"] == ["recipes", "--only", "*/x86_64-avx2/*"]

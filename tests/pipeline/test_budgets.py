import json

import pytest

from orchestrator.pipeline.budgets import apply_budget
from orchestrator.recipe.budgets import Budget
from orchestrator.recipe.load import load_recipes
from orchestrator.source.problems import SourceError
from orchestrator.target import catalog
from tests.support import build_programs, dense_layers, run_orch

RECIPE = "targets: [x86_64-sse2, aarch64-neon]\nkernels: {mm: {op: gemm, m: 4, n: 4, k: 4}}\n"


def write(folder, budgets):
    (folder / "demo.yaml").write_text(f"{RECIPE}budgets: {budgets}\n")
    return folder / "demo.yaml"


def test_each_figure_may_reach_its_budget_but_not_pass_it(tmp_path):
    _, made = build_programs(tmp_path, "x86_64-sse2", {"net": dense_layers([64, 64, 64])})
    [program] = made.programs
    figures = {"code_size_bytes": made.code_size_bytes, "constant_bytes": made.constant_bytes}
    figures |= {"stack_bytes": program.stack_bytes, "scratch_bytes": program.scratch_bytes}
    figures["flash_bytes"] = made.code_size_bytes + made.constant_bytes
    figures["ram_bytes"] = program.stack_bytes + program.scratch_bytes
    assert apply_budget(made, figures) == made
    for key, size in figures.items():
        error = apply_budget(made, figures | {key: size - 3}).error
        assert error.startswith(key)
        assert f"is {size}, which is 3 over the budget of {size - 3}" in error
    parts = f"(code {made.code_size_bytes} + constants {made.constant_bytes})"
    assert apply_budget(made, {"flash_bytes": 0}).error.endswith(parts)

    sizes = [(100, 20, 0), (8, 300, 64)]
    keys = ("stack_bytes", "scratch_bytes", "state_bytes")
    programs = [
        program.model_copy(
            update=dict(zip(keys, own, strict=True), symbol=f"p{i}", weights_bytes=9)
        )
        for i, own in enumerate(sizes)
    ]
    assert apply_budget(
        made.model_copy(update={"programs": programs}), {"ram_bytes": 400}
    ).error == (
        "ram_bytes of libdemo.a is 464, which is 64 over the budget of 400 "
        "(stack 100 + scratch 300 + state 64)"
    )


def test_the_tightest_matching_budget_holds(tmp_path):
    budgets = '[{code_size_bytes: 9}, {builds: "*/x86*/*", code_size_bytes: "7", stack_bytes: 0}]'
    [recipe] = load_recipes([write(tmp_path, budgets)])
    assert [dict(recipe.build(target, "default").budget) for target in recipe.targets] == [
        {"code_size_bytes": 7, "stack_bytes": 0},
        {"code_size_bytes": 9},
    ]
    assert recipe.notes == ()


@pytest.mark.parametrize(
    "glob", ["aarch64-neon", "*/x86-64-sse2/*", "deom/*", "*/defualt", "*/cortex-m4/size"]
)
def test_a_glob_that_no_build_could_match_is_a_mistake(tmp_path, glob):
    with pytest.raises(SourceError) as caught:
        load_recipes([write(tmp_path, f"{{builds: ['*', '{glob}'], stack_bytes: 1}}")])
    [problem] = caught.value.problems
    assert (problem.key, glob in problem.message) == ("budgets.builds", True)
    assert "demo/" in problem.suggestion


def test_a_budget_may_wait_for_a_target_of_the_catalog(tmp_path):
    [recipe] = load_recipes([write(tmp_path, "{builds: '*/cortex-m4/*', stack_bytes: 1}")])
    assert "matches only builds that --target adds" in recipe.notes[0]
    assert recipe.build(catalog.load("cortex-m4"), "default").budget == (("stack_bytes", 1),)


def test_a_bad_target_does_not_make_its_budget_a_mistake_too(tmp_path):
    path = write(tmp_path, "{builds: '*/board/*', stack_bytes: 1}")
    path.write_text(path.read_text().replace("aarch64-neon", "{name: board, base: nonsense}"))
    with pytest.raises(SourceError) as caught:
        load_recipes([path])
    assert [problem.key for problem in caught.value.problems] == ["targets[1].base"]


@pytest.mark.parametrize(
    "budget",
    [
        *("4096", "~", "{}", "{builds: '*'}", "{code_size: 1}", "{builds: [], stack_bytes: 1}"),
        *("{stack_bytes: -1}", "{stack_bytes: 4KB}", "{stack_bytes: }"),
    ],
)
def test_a_bad_budget_is_one_mistake(tmp_path, budget):
    with pytest.raises(SourceError) as caught:
        load_recipes([write(tmp_path, f"[{budget}]")])
    [problem] = caught.value.problems
    assert problem.key.startswith("budgets[0]")


@pytest.mark.slow
@pytest.mark.parametrize("key", ["code_size_bytes", "flash_bytes"])
def test_no_later_command_lets_a_build_over_its_budget_pass(tmp_path, key):
    def orch(*arguments):
        return run_orch(*arguments, cwd=tmp_path)

    build = ("build", "demo.yaml", "--all-targets", "--json")
    write(tmp_path, "[]")
    assert orch(*build).returncode == 0
    write(tmp_path, f'{{builds: "*/aarch64*/*", {key}: 1}}')
    assert "over the budget" in orch("package", "--recipe", "demo.yaml").stderr
    for run in (orch(*build), orch(*build), orch("verify"), orch("package")):
        assert run.returncode == 1
        assert "over the budget of 1" in run.stderr
    write(tmp_path, "{code_size_bytes: 4096}")
    builds = json.loads(orch(*build).stdout)["builds"]
    assert [each["verification"]["status"] for each in builds] == ["passed", "passed"]


def test_a_limit_may_be_written_as_in_a_linker_script():
    written = ["64K", "64 k", "64KiB", "0x10000", "65536", "1M"]
    limits = [Budget.model_validate({"flash_bytes": each}).flash_bytes for each in written]
    assert limits == [65536] * 5 + [1 << 20]
    with pytest.raises(ValueError, match="64kB may count in units of 1000 or of 1024"):
        Budget.model_validate({"flash_bytes": "64kB"})

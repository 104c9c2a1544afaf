"""Builds with a tuning file."""

import json
import re
from dataclasses import replace

import pytest

from orchestrator.pipeline.compile import compile_build, routines_of, stale_pins
from orchestrator.pipeline.digests import recipe_digests
from orchestrator.pipeline.make import make_build
from orchestrator.pipeline.pins import (
    describe_computation,
    explained_lines,
    find_plan,
    offered_plans,
)
from orchestrator.pipeline.replan import fallback_plans, replan
from orchestrator.pipeline.request import BuildRequest
from orchestrator.recipe.tuning import condensed
from tests.support import dense_layers, run_orch
from tests.tuning.project import (
    MM,
    TARGET,
    builds_of,
    lines_of,
    plans_of,
    runner_up,
    write_entries,
    write_recipe,
)

NET = {"net": dense_layers([6, 9, 5])}


def orch(*arguments, cwd, status=0):
    done = run_orch(*arguments, cwd=cwd)
    assert done.returncode == status, done.stderr
    return done


@pytest.mark.slow
def test_each_plan_that_explain_shows_can_be_pasted(tmp_path):
    merged = MM | {"batch": 3, "stride_b": 0}
    total = {"op": "reduce", "fn": "sum", "shape": [9, 40], "axes": [1]}
    path = write_recipe(tmp_path, [], kernels={"mm": merged, "total": total})
    (build,) = builds_of(path)
    for name, least in (("mm", 9), ("total", 1)):
        printed = orch("explain", path, name, "--runners-up=8", cwd=tmp_path).stdout
        _, _, chosen, *others = printed.strip().split("\n\n")
        pasted = [chosen, *re.split(r"\n(?=  \S)", "".join(others))[1:]]
        routine, facts = routines_of(build)[name], build.target.facts
        offered = list(offered_plans(routine, facts))
        found = [find_plan(condensed([text]), routine, offered) for text in pasted]
        assert None not in found
        assert len(set(found)) == len(pasted) >= least


def test_a_plan_that_only_replanning_finds_can_be_pinned(tmp_path):
    (build,) = builds_of(write_recipe(tmp_path, kernels={"mm": MM | {"m": 13, "n": 22, "k": 40}}))
    routine, facts = routines_of(build)["mm"], build.target.facts
    plans = set(fallback_plans(routine, facts)) - set(plans_of(build))
    assert plans
    for plan in plans:
        text = condensed(explained_lines(plan, routine))
        assert find_plan(text, routine, offered_plans(routine, facts)) == plan


def test_a_pinned_plan_is_not_planned_again(tmp_path, monkeypatch):
    path = write_recipe(tmp_path, kernels={"mm": MM, "free": MM})
    write_entries(path, [runner_up(builds_of(path)[0])[0]])
    offered = []

    def spy(routines, *others):
        offered.extend(each.symbol for each in routines)
        return replan(routines, *others)

    monkeypatch.setattr("orchestrator.pipeline.compile.replan", spy)
    compile_build(builds_of(path)[0])
    assert offered == ["demo_free"]


@pytest.mark.slow
def test_tuned_builds_are_verified_marked_and_packaged(tmp_path):
    path = write_recipe(tmp_path, programs=NET, targets=[TARGET, "aarch64-neon"])
    untuned = builds_of(path)[0]
    (mm, plan), (product, _) = runner_up(untuned), runner_up(untuned, "net.gemm1")
    entries = [mm | {"target": TARGET}, product | {"target": TARGET}]
    write_entries(path, entries)
    done = orch("build", path, "--all-targets", "--require-verified", cwd=tmp_path)
    assert "warning" not in done.stderr
    assert done.stdout.count("tuned") == 2
    made = json.loads((tmp_path / "build" / untuned.id / "manifest.json").read_text())
    assert (made["kernels"][0]["tile"], made["kernels"][0]["tuned"]) == (plan.tile_shape, True)
    assert made["programs"][0]["tuned_functions"] == ["gemm1"]
    markdown = orch("report", "--format=markdown", cwd=tmp_path).stdout
    assert f"{plan.tile_shape} tuned |" in markdown
    assert "| program, 1 tuned |" in markdown
    explained = orch("explain", path, "net", "--target", TARGET, cwd=tmp_path)
    assert (explained.stdout.count("tuned"), explained.stderr) == (2, "")
    orch("package", "--recipe", path, cwd=tmp_path)
    orch("package", "--no-recipe", cwd=tmp_path)

    write_entries(path, entries[:1])
    refused = orch("package", "--recipe", path, cwd=tmp_path, status=1).stderr
    assert f"{untuned.id} differs from {path} in its tuning" in refused
    assert "aarch64" not in refused


def test_a_variant_takes_the_entry_of_its_name(tmp_path):
    path = write_recipe(tmp_path, targets=["x86_64-auto"])
    entry, plan = runner_up(builds_of(path)[0].for_each_cpu()[-1])
    write_entries(path, [entry | {"target": TARGET}])
    made = make_build(builds_of(path)[0], tmp_path / "build")
    assert [each.kernels[0].tuned for each in made.variants] == [False, False, True]
    assert made.variants[-1].kernels[0].tile == plan.tile_shape
    assert made.kernels[0].tuned


def test_a_pin_changes_only_the_keys_and_digests_of_its_builds(tmp_path):
    path = write_recipe(tmp_path, option_sets={"a": {}, "b": {}}, tuning=None)

    def identities():
        return [(BuildRequest.of(each).key, recipe_digests(each)) for each in builds_of(path)]

    before = identities()
    entry = runner_up(builds_of(path)[0])[0] | {"option_set": "b"}
    write_recipe(tmp_path, [entry], option_sets={"a": {}, "b": {}})
    after = identities()
    assert after[0] == before[0]
    assert "tuning" not in before[0][1]
    assert after[1][0] != before[1][0]
    assert after[1][1].keys() - before[1][1].keys() == {"tuning"}
    write_entries(path, [entry | {"plan": " ".join(entry["plan"]), "note": "mine"}])
    assert identities() == after


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"k": 8}, "it was tuned for f32 5 x 6 x 7, but the function is now f32 5 x 6 x 8"),
        ({"lda": 9}, "it was tuned for f32 5 x 6 x 7 with other strides"),
        ({"activation": "relu"}, "or another epilogue"),
        ({"options": {"bit_exact": True}}, "none of the plans"),
        ({"options": {"gemm_tile_size": "1:1:1"}}, "options allow; the nearest is: gebp 1x"),
    ],
)
def test_a_changed_kernel_gets_the_default_plan(tmp_path, change, reason):
    (build,) = builds_of(write_recipe(tmp_path))
    computation = describe_computation(routines_of(build)["mm"].computation)
    entry = runner_up(build)[0] | {"computation": computation}
    assert list(stale_pins(builds_of(write_recipe(tmp_path, [entry]))[0])) == []
    (build,) = builds_of(write_recipe(tmp_path, kernels={"mm": MM | change}))
    compiled, _, pinned = compile_build(build)
    (stale,) = pinned.stale
    assert reason in stale.reason
    assert compiled.object_code == compile_build(replace(build, tuning=()))[0].object_code


def test_a_plan_that_needs_too_much_stack_is_passed_over(tmp_path):
    kernel = MM | {"m": 26, "n": 22, "k": 40, "batch": 3, "options": {"max_stack_bytes": 0}}
    path = write_recipe(tmp_path, kernels={"mm": kernel})
    (build,) = builds_of(path)
    for plan in plans_of(build):
        write_entries(path, [{"function": "mm", "plan": lines_of(plan, build)}])
        compiled, _, pinned = compile_build(builds_of(path)[0])
        if pinned.stale:
            break
    assert "but max_stack_bytes is 0" in pinned.stale[0].reason
    assert pinned.plans == {}
    assert compiled.object_code == compile_build(build)[0].object_code


@pytest.mark.slow
def test_stale_entries_are_named_by_check_and_by_every_build(tmp_path):
    entries = [{"function": name, "plan": "no plan"} for name in ("gone", "mm", "net.gemm7")]
    path = write_recipe(tmp_path, entries, NET)
    for command in (["check"], ["build", "--no-verify"], ["build", "--no-verify", "--json"]):
        printed = orch(*command, path, cwd=tmp_path).stderr
        assert "demo.tuning.json:4: the plan for gone is passed over" in printed
        for name in ("mm", "net.gemm7"):
            assert f"the plan for {name} in demo/{TARGET}/default is passed over" in printed
    assert "from the cache" in printed
    assert "net.gemm7" in orch("report", "--format=markdown", cwd=tmp_path).stdout


def test_a_missing_file_is_a_warning(tmp_path):
    done = orch("check", write_recipe(tmp_path), cwd=tmp_path)
    assert "demo.tuning.json does not exist" in done.stderr

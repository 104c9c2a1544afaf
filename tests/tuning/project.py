"""Recipes with tuning files, and their plans as `orch explain` would show them."""

import json

from orchestrator.pipeline.compile import routines_of
from orchestrator.pipeline.pins import explained_lines
from orchestrator.planner.matmul import ranked_plans
from orchestrator.recipe.load import load_recipes
from orchestrator.tuning import file
from orchestrator.tuning.jobs import list_jobs
from tests.support import write_programs

TARGET = "x86_64-sse2"
MM = {"op": "gemm", "m": 5, "n": 6, "k": 7}


def write_recipe(folder, entries=None, programs=None, **keys):
    """With no `entries`, the tuning file is left as it is."""
    keys = {"targets": [TARGET], "kernels": {"mm": MM}, "tuning": "demo.tuning.json"} | keys
    path = write_programs(folder, programs, **keys) if programs else folder / "demo.yaml"
    if not programs:
        path.write_text(json.dumps({key: value for key, value in keys.items() if value}))
    if entries is not None:
        write_entries(path, entries)
    return path


def write_entries(recipe_path, entries):
    text = json.dumps({"format": 1, "plans": entries}, indent=2)
    recipe_path.with_suffix(".tuning.json").write_text(text)


def builds_of(recipe_path):
    (recipe,) = load_recipes([recipe_path])
    return [recipe.build(t, name) for t in recipe.targets for name in recipe.option_sets_for(t)]


def jobs_of(recipe_path, count=5):
    files = file.files_of(load_recipes([recipe_path]))
    return list_jobs(builds_of(recipe_path), files, [], count).jobs


def plans_of(build, function="mm"):
    routine = routines_of(build)[function]
    return ranked_plans(routine.computation, routine.options, build.target.facts)


def lines_of(plan, build, function="mm"):
    return explained_lines(plan, routines_of(build)[function])


def runner_up(build, function="mm"):
    """An entry for the cheapest plan whose tile is not the default's, and that plan."""
    default, *others = plans_of(build, function)
    plan = next(each for each in others if each.tile_shape != default.tile_shape)
    return {"function": function, "plan": lines_of(plan, build, function)}, plan

"""`orch check`"""

from typing import TYPE_CHECKING

from orchestrator.cli import flags

if TYPE_CHECKING:
    from orchestrator.recipe.model import Recipe


def check(recipes: flags.Recipes = None) -> None:
    """Validate recipes; nothing is built or written."""
    from orchestrator.cli.recipes import read_recipes
    from orchestrator.report.console import counted

    for recipe in read_recipes(recipes):
        if recipe.tuning and recipe.tuning.entries:
            _check_pins(recipe)
        builds = sum(len(recipe.option_sets_for(target)) for target in recipe.targets)
        counts = {"kernel": recipe.kernel_count, "program": len(recipe.programs)}
        counts |= {"target": len(recipe.targets), "build": builds}
        summary = ", ".join(counted(n, noun) for noun, n in counts.items() if n)
        print(f"{recipe.name} {recipe.version}: ok, {summary}")


def _check_pins(recipe: "Recipe") -> None:
    from orchestrator.pipeline.compile import stale_pins
    from orchestrator.report.stale_plans import warn_of_stale_plans

    for target in recipe.targets:
        for option_set in recipe.option_sets_for(target):
            build = recipe.build(target, option_set)
            warn_of_stale_plans(recipe, build.id, stale_pins(build))

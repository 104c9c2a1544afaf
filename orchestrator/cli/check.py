"""`orch check`"""

from orchestrator.cli import flags


def check(recipes: flags.Recipes = None) -> None:
    """Validate recipes; nothing is built or written."""
    from orchestrator.recipe.load import find_recipes, load_recipes

    for recipe in load_recipes(find_recipes(recipes or [])):
        builds = sum(len(recipe.option_sets_for(target)) for target in recipe.targets)
        counts = {"kernel": recipe.kernel_count, "target": len(recipe.targets), "build": builds}
        summary = ", ".join(f"{n} {noun}{'s' * (n != 1)}" for noun, n in counts.items())
        print(f"{recipe.name} {recipe.version}: ok, {summary}")

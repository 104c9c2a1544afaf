"""`orch check`"""

from orchestrator.cli import flags


def check(recipes: flags.Recipes = None) -> None:
    """Validate recipes; nothing is built or written."""
    from orchestrator.cli.recipes import read_recipes
    from orchestrator.report.console import counted

    for recipe in read_recipes(recipes):
        builds = sum(len(recipe.option_sets_for(target)) for target in recipe.targets)
        counts = {"kernel": recipe.kernel_count, "program": len(recipe.programs)}
        counts |= {"target": len(recipe.targets), "build": builds}
        summary = ", ".join(counted(n, noun) for noun, n in counts.items() if n)
        print(f"{recipe.name} {recipe.version}: ok, {summary}")

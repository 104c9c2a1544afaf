"""Loads the recipes that a command line names, and prints their notes and warnings."""

from pathlib import Path

from orchestrator.recipe.load import load_recipes
from orchestrator.recipe.model import Recipe
from orchestrator.recipe.request import find_recipes
from orchestrator.report.console import print_note
from orchestrator.report.stale_plans import warn_of_tuning_file


def read_recipes(paths: list[Path] | None, expects_tuning_file: bool = True) -> list[Recipe]:
    recipes = load_recipes(find_recipes(paths or []))
    for recipe in recipes:
        for note in recipe.notes:
            print_note(note)
        if recipe.tuning and (recipe.tuning.exists or expects_tuning_file):
            warn_of_tuning_file(recipe)
    return recipes

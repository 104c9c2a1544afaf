"""Loads the recipes that a command line names, and prints their notes."""

from pathlib import Path

from orchestrator.recipe.load import load_recipes
from orchestrator.recipe.model import Recipe
from orchestrator.recipe.request import find_recipes
from orchestrator.report.console import print_note


def read_recipes(paths: list[Path] | None) -> list[Recipe]:
    recipes = load_recipes(find_recipes(paths or []))
    for recipe in recipes:
        for note in recipe.notes:
            print_note(note)
    return recipes

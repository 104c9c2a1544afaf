"""YAML is tested through recipes, so these tests share their fixtures."""

from tests.recipe.conftest import load, problems, write

__all__ = ["load", "problems", "write"]

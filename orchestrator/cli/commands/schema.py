"""`orch schema`"""

import json


def schema() -> None:
    """Print the recipe's JSON Schema, for editors."""
    from orchestrator.recipe.schema import recipe_schema

    print(json.dumps(recipe_schema(), indent=2))

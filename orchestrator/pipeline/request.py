"""All that it takes to deliver a build that is already compiled."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from orchestrator.manifest import Manifest
from orchestrator.pipeline.budgets import hold_to_budget
from orchestrator.pipeline.cache.keys import fingerprint, installed_packages, own_code

if TYPE_CHECKING:
    from orchestrator.recipe.build import Build

# They write, measure or run a build's files, but are not among the manifest's tools.
_PACKAGES = ("capstone", "jinja2", "lief", "onnx", "pydantic", "unicorn", "wasmtime")


@dataclass(frozen=True)
class Order:
    id: str
    key: str
    """Stands for all that determines the files."""
    architecture: str
    budget: dict[str, int]
    recipe_builds: list[str]

    @classmethod
    def of(cls, build: "Build") -> "Order":
        from orchestrator.pipeline.tools import tool_versions

        packages = [each for each in installed_packages() if each.lower().startswith(_PACKAGES)]
        # `finish` applies these two afresh each time.
        contents = replace(build, budget=(), recipe_builds=())
        key = fingerprint(contents, own_code(), tool_versions(build.programs), packages)
        architecture = build.target.architecture.value
        return cls(build.id, key, architecture, dict(build.budget), list(build.recipe_builds))

    def finish(self, record: Manifest) -> Manifest:
        listed = record.model_copy(update={"recipe_builds": self.recipe_builds})
        return hold_to_budget(listed, self.budget)

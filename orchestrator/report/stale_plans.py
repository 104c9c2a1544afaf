"""Names the entries of a tuning file that are passed over."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from orchestrator.manifest import StalePlanRecord
from orchestrator.report.console import print_note, print_warning

if TYPE_CHECKING:
    from orchestrator.recipe.model import Recipe


def warn_of_tuning_file(recipe: "Recipe") -> None:
    """Says what shows without planning anything."""
    from orchestrator.recipe.stray_entries import stray_entries, unlisted_targets

    if not (tuning := recipe.tuning):
        return
    if not tuning.exists:
        print_warning(f"{tuning.path} does not exist, so no plan is tuned; `orch tune` writes it")
    for (line, entry), reason in stray_entries(recipe):
        place = f"{tuning.path}:{line}"
        print_warning(f"{place}: the plan for {entry.function} is passed over: {reason}")
    for name in unlisted_targets(recipe):
        print_note(
            f"{tuning.path}: the recipe does not list {name}, so its plans are used only with "
            f"--target {name}"
        )


def warn_of_stale_plans(recipe: "Recipe", build_id: str, stale: Iterable[StalePlanRecord]) -> None:
    if recipe.tuning:
        for each in stale:
            print_warning(f"{recipe.tuning.path}: {describe_stale_plan(build_id, each)}")


def describe_stale_plan(build_id: str, stale: StalePlanRecord) -> str:
    recipe, target, option_set = build_id.split("/")
    if stale.target != target:
        target += f":{stale.target}"
    subject = f"{stale.function} in {recipe}/{target}/{option_set}"
    return f"the plan for {subject} is passed over: {stale.reason}"

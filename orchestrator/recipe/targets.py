"""A recipe's `targets`."""

from collections.abc import Collection

from orchestrator.fields import Mistake, expected, suggest
from orchestrator.recipe.collisions import Namespace
from orchestrator.source.entry import Entry
from orchestrator.target import catalog
from orchestrator.target.definition import read_targets
from orchestrator.target.model import Target

DEFAULT_TARGETS = ("x86_64-avx2", "aarch64-neon")
MAX_TARGETS = 256
MAX_BUILDS = 1024


def read_recipe_targets(entry: Entry | None, option_sets: Collection[str]) -> tuple[Target, ...]:
    if entry is None:
        return tuple(map(catalog.load, DEFAULT_TARGETS))
    listed = entry.items()
    if not listed:
        default = " and ".join(DEFAULT_TARGETS)
        entry.complain(Mistake("expected at least one target", f"leave the key out for {default}"))
    if not (
        entry.is_within(len(listed), MAX_TARGETS, "targets")
        and entry.is_within(len(listed) * len(option_sets), MAX_BUILDS, "targets x option sets")
    ):
        return ()
    folders = Namespace()
    written = read_targets(listed)
    for item, each in zip(listed, written, strict=True):
        if each.name:
            folders.claim(each.name, f"target {each.name}", item)
        for name in each.option_sets:
            if each.option_sets_entry and option_sets and name not in option_sets:
                what = f"an option set of {entry.path.name}"
                each.option_sets_entry.complain(expected(what, name, suggest(name, option_sets)))
    return tuple(each.target for each in written if each.target)

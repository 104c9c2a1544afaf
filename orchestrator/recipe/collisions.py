"""Names that would collide as folders, symbols or macros."""

from orchestrator import names
from orchestrator.fields import Mistake
from orchestrator.recipe.model import KernelGroup
from orchestrator.source.entry import Entry


class Namespace:
    """Case does not tell names apart: macros are upper-cased, and many file systems ignore it."""

    def __init__(self) -> None:
        self._owners: dict[str, tuple[str, str, Entry]] = {}

    def claim(self, name: str, owner: str, entry: Entry) -> bool:
        if name.lower() not in self._owners:
            self._owners[name.lower()] = (name, owner, entry)
            return True
        other_name, other_owner, other = self._owners[name.lower()]
        clash = f"{name} also names"
        if other_name != name:
            clash = f"{name} differs only in case from {other_name},"
        message = f"expected a name of its own for {owner}, but {clash} {other_owner}"
        entry.complain(Mistake(f"{message} ({other.place})", "rename one of them"))
        return False


def claim_recipe(symbols: Namespace, recipe: str, entry: Entry) -> None:
    symbols.claim(f"{recipe}_variant", "the function that tells the CPU variant", entry)


def claim_group(symbols: Namespace, recipe: str, group: KernelGroup, entry: Entry) -> None:
    """`symbols` spans all recipes, because their libraries may meet in one program."""
    prefix = f"{recipe}_{group.name}"
    wanted = {}
    if group.is_sweep:
        wanted[prefix] = f"sweep {group.name}"
        wanted[f"{prefix}_find"] = f"the lookup function of {group.name}"
        wanted[f"{prefix}_fn"] = f"the function type of {group.name}"
    for name in group.specs if group.is_sweep else [group.name]:
        wanted[f"{recipe}_{name}"] = f"kernel {name}"
        # Also without packed_b, so that turning it on never forces another kernel's renaming.
        wanted[f"{recipe}_{name}_pack_b"] = f"the pack function of {name}"
        wanted[f"{recipe}_{name}_packed_b_bytes".upper()] = f"the buffer size of {name}"
    if names.is_taken_by_c(prefix) or prefix == f"{recipe.upper()}_VERSION":
        message = f"expected a name of its own, but C, C++ or the header already has {prefix}"
        entry.complain(Mistake(message, "rename the kernel or the recipe"))
    for symbol, owner in wanted.items():
        if not symbols.claim(symbol, owner, entry):
            return

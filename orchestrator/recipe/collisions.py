"""Names that would collide as folders, symbols or macros."""

from itertools import accumulate

from orchestrator import names
from orchestrator.fields import Mistake
from orchestrator.names import PACK_B_SUFFIX
from orchestrator.program.model import Program
from orchestrator.recipe.model import KernelGroup
from orchestrator.source.entry import Entry
from orchestrator.target.variants import name_symbol

# These are reserved whatever the `gen_` keys say, so that turning one on never forces a renaming.
_PROGRAM_SUFFIXES = (
    *("scratch_bytes", "scratch_align", "num_counters", "clock", "counter", "tensor"),
    *("shape_info", "program_shape", "profile_info", "profile_printer_data"),
)


class Namespace:
    """The names in use, each with a description of its owner and the entry that defines it.

    Case is ignored, because macros are upper-cased and many file systems ignore it.
    """

    def __init__(self) -> None:
        self._owners: dict[str, tuple[str, str, Entry]] = {}
        self._scopes: dict[str, tuple[str, Entry]] = {}
        self._classes: dict[str, tuple[str, Entry]] = {}

    def claim(self, name: str, owner: str, entry: Entry) -> bool:
        """Reserves `name`. If it is taken, records a mistake and returns False."""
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

    def claim_class(self, name: str, owner: str, entry: Entry) -> None:
        """Reserves a C++ class's name. Here case matters, and classes may share a namespace."""
        scopes = list(accumulate(name.split("::")[:-1], "{}::{}".format))
        # The class must not be a namespace, and neither it nor its namespaces may be a class.
        checks = [(name, self._scopes)]
        checks += [(each, self._classes) for each in (name, *scopes)]
        for taken, owners in checks:
            if taken in owners:
                other_owner, other = owners[taken]
                clash = f"{taken} also names {other_owner} ({other.place})"
                message = f"expected a name of its own for {owner}, but {clash}"
                entry.complain(Mistake(message, "choose another cpp_class"))
                return
        self._classes[name] = (owner, entry)
        self._scopes |= dict.fromkeys(scopes, (f"a namespace of {owner}", entry))

    def check_classes(self) -> None:
        """Checks that no class or namespace has a C function's name. Call it after all claims."""
        for name, (owner, entry) in (self._scopes | self._classes).items():
            symbol, other_owner, _ = self._owners.get(name.lower(), (None, None, None))
            if symbol == name:
                message = f"expected a name of its own for {owner}, but {name} also names"
                entry.complain(Mistake(f"{message} {other_owner}", "choose another cpp_class"))


def claim_recipe(symbols: Namespace, recipe: str, entry: Entry) -> None:
    symbols.claim(name_symbol(recipe), "the function that tells the CPU variant", entry)


def claim_group(symbols: Namespace, recipe: str, group: KernelGroup, entry: Entry) -> None:
    """Reserves the symbols of a kernel or a sweep.

    `symbols` covers all recipes, because their libraries may be linked into one program.
    """
    prefix = f"{recipe}_{group.name}"
    wanted = {}
    if group.is_sweep:
        wanted[prefix] = f"sweep {group.name}"
        wanted[f"{prefix}_find"] = f"the lookup function of {group.name}"
        wanted[f"{prefix}_fn"] = f"the function type of {group.name}"
    for name in group.specs if group.is_sweep else [group.name]:
        wanted[f"{recipe}_{name}"] = f"kernel {name}"
        # These are reserved even without packed_b, so that turning it on forces no renaming.
        wanted[f"{recipe}_{name}{PACK_B_SUFFIX}"] = f"the pack function of {name}"
        wanted[f"{recipe}_{name}_packed_b_bytes".upper()] = f"the buffer size of {name}"
    _claim_all(symbols, recipe, prefix, wanted, entry)


def claim_program(symbols: Namespace, recipe: str, program: Program, entry: Entry) -> None:
    owner = f"program {program.name}"
    wanted = {program.symbol: owner}
    suffixes = [*_PROGRAM_SUFFIXES]
    suffixes += ("reset", "state_bytes", "state_align") * program.has_state
    suffixes += (
        "pack",
        "weights_bytes",
        "weights_align",
        "weight_count",
    ) * program.has_runtime_weights
    wanted |= {f"{program.symbol}_{each}": f"a part of {owner}" for each in suffixes}
    if _claim_all(symbols, recipe, program.symbol, wanted, entry):
        name = program.cpp_class or names.default_cpp_class(program.symbol)
        members = ("Reset", "state_data", "state_size") * program.has_state
        members += ("SetWeights", "num_weights") * program.has_runtime_weights
        if (own := name.rpartition("::")[2]) in members:
            message = f"expected a name of its own for the class, but it has a member {own}"
            entry.complain(Mistake(message, "choose another", "cpp_class"))
        symbols.claim_class(name, f"the class of {owner}", entry.child("cpp_class"))


def _claim_all(
    symbols: Namespace, recipe: str, prefix: str, wanted: dict[str, str], entry: Entry
) -> bool:
    if names.is_taken_by_c(prefix) or prefix == names.version_macro(recipe):
        message = f"expected a name of its own, but C, C++ or the header already has {prefix}"
        entry.complain(Mistake(message, "rename it or the recipe"))
    return all(symbols.claim(symbol, owner, entry) for symbol, owner in wanted.items())

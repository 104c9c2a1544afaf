"""Chooses the target that suits a user's toolchain. docs/cmake.md gives the rules."""

from collections.abc import Iterable
from typing import NamedTuple

from orchestrator.errors import UsageError
from orchestrator.recipe.model import Recipe
from orchestrator.target import catalog
from orchestrator.target.compiler_facts import CompilerFacts, facts_of
from orchestrator.target.model import Target


class Choice(NamedTuple):
    target: Target
    lacking: frozenset[str]
    """The features that it needs, and that the toolchain's flags do not promise."""
    passed_over: tuple[str, ...] = ()
    """For a target from the catalog: why each of the recipe's for that architecture is unfit."""

    def __str__(self) -> str:
        return f"{self.target.name} needs {', '.join(sorted(self.lacking))}"


def choose_target(recipe: Recipe, toolchain: CompilerFacts, option_set: str | None) -> Choice:
    """Raises a UsageError if neither the recipe nor the catalog has one that fits."""
    own = _linkable(
        (t for t in recipe.targets if option_set in (None, *recipe.option_sets_for(t))), toolchain
    )
    if best := _best_promised(own):
        return best
    # A compiler for an operating system aims by default at the oldest CPU, so the recipe knows
    # better. The flags for firmware describe the very chip.
    if hosted := [each for each in own if not each.target.is_bare_metal]:
        return min(hosted, key=lambda each: len(each.lacking))
    listed = {target.name for target in recipe.targets}
    others = _linkable((catalog.load(n) for n in catalog.names() if n not in listed), toolchain)
    if best := _best_promised(others):
        akin = (t for t in recipe.targets if t.architecture is toolchain.architecture)
        return best._replace(passed_over=tuple(_why_unfit(t, toolchain, option_set) for t in akin))
    if near := [*own, *others]:
        reason = f"the compiler's flags promise too little: {'; '.join(map(str, near))}"
    else:
        reason = "no target in the recipe or the catalog has that ABI"
    raise UsageError(
        f"{recipe.path} has no target for this toolchain ({toolchain}), and {reason}\n"
        "    hint: give the CPU's flags to the whole project, as in CMAKE_C_FLAGS; add a target "
        "for it to the recipe; or name one with TARGET"
    )


def _linkable(targets: Iterable[Target], toolchain: CompilerFacts) -> list[Choice]:
    described = ((t, facts_of(t)) for t in targets if t.architecture is toolchain.architecture)
    return [
        Choice(target, facts.features - toolchain.features)
        for target, facts in described
        if facts.abi == toolchain.abi
    ]


def _why_unfit(target: Target, toolchain: CompilerFacts, option_set: str | None) -> str:
    facts = facts_of(target)
    if facts.abi != toolchain.abi:
        return f"{target.name} is for {', '.join(facts.abi)}"
    if lacking := facts.features - toolchain.features:
        return str(Choice(target, lacking))
    return f"{target.name} does not build the option set {option_set}"


def _best_promised(choices: Iterable[Choice]) -> Choice | None:
    promised = [each for each in choices if not each.lacking]
    return max(promised, key=lambda each: _rank(each.target), default=None)


def _rank(target: Target) -> tuple[int, int, bool, int]:
    """Wider vectors rank higher, and then more features. Macros do not show every difference
    between CPUs, so of two that seem equal, the one that assumes less is the safer."""
    best = target.variants[0] if target.variants else target
    features = len(facts_of(best).features)
    return best.facts.register_bytes, features, not target.variants, -len(best.enabled_features)

"""Targets that hold code for several CPUs, and choose among them at run time."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

from orchestrator.fields import Mistake
from orchestrator.target import probe
from orchestrator.target.feature_tests import FEATURE_TESTS, tested_features
from orchestrator.target.model import Target

MAX_VARIANTS = 8


def with_variants(target: Target, listed: Sequence[Target]) -> Target:
    """Each listed target gives one variant its name, CPU, features, core and caches. `target` gives
    all of them its triple, and adds its own features. Raises TargetMistakes."""
    if not (tests := FEATURE_TESTS.get(target.architecture)):
        known = " and ".join(FEATURE_TESTS)
        what = f"variants on {known} only, but this target is {target.architecture}"
        raise _mistake(what, "list each CPU as a target of its own")
    if obstacle := tests.system_obstacle(target):
        raise _mistake(obstacle, "list each CPU as a target of its own")
    variants = sorted((_as_variant(each, target) for each in listed), key=_rank, reverse=True)
    hazards = [tests.hazard(each) for each in variants]
    variants = [each for each, hazard in zip(variants, hazards, strict=True) if not hazard]
    if not variants:
        raise probe.TargetMistakes([each for each in hazards if each][:1])
    if target.features:
        _check_shared_features(target, listed)
    for one, other in combinations(variants, 2):
        _check_distinct(one, other)
    weakest = variants[-1]
    for each in variants:
        if extra := tested_features(weakest) - tested_features(each):
            what = f"a variant to fall back on, but the weakest, {weakest.name}, needs"
            mend = f"add {tests.BASELINE}"
            raise _mistake(f"{what} {min(extra)}, which {each.name} does not", mend)
    return replace(weakest, name=target.name, variants=tuple(variants))


def variant_symbol(symbol: str, variant_name: str) -> str:
    """The hidden symbol of one variant's code for a kernel or a program."""
    return symbol + "." + re.sub(r"\W", "_", variant_name)


def pointer_symbol(symbol: str) -> str:
    """The hidden pointer through which a public function jumps to one variant's code."""
    return f"{symbol}.entry.pointer"


def name_symbol(recipe_name: str) -> str:
    return f"{recipe_name}_variant"


def choice_symbol(recipe_name: str) -> str:
    """A hidden `int`: the chosen variant's number, from 1 for the best; 0 before any call."""
    return f"{name_symbol(recipe_name)}.chosen"


def _as_variant(source: Target, target: Target) -> Target:
    if source.architecture is not target.architecture:
        what = f"variants for {target.architecture}, but {source.name} is {source.architecture}"
        raise _mistake(what, "list it as a target of its own")
    variant = _on_system_of(target, source, target.features)
    if untestable := FEATURE_TESTS[target.architecture].untestable_features(variant):
        what = f"features that orch can test for at run time, but {source.name} has"
        without = ", ".join(f"-{each}" for each in untestable)
        raise _mistake(f"{what} {', '.join(untestable)}", f"give it features: [{without}]")
    facts = replace(variant.facts, core=source.facts.core, caches=source.facts.caches)
    return replace(variant, facts=facts)


def _on_system_of(target: Target, source: Target, more_features: Sequence[str] = ()) -> Target:
    features = (*source.features, *more_features)
    bits = source.sve_vector_bits
    return probe.resolve(source.name, target.triple, source.cpu, features, target.abi, bits)


def _check_shared_features(target: Target, listed: Sequence[Target]) -> None:
    """The weakest variant sets the oldest CPU that the library runs on. Features that are meant
    for all variants must not raise that by accident."""
    weakest = min(listed, key=_rank)
    plain = _on_system_of(target, weakest)
    if added := tested_features(_as_variant(weakest, target)) - tested_features(plain):
        message = (
            f"expected features that add nothing to the weakest variant, {weakest.name}, "
            f"but it would need {', '.join(sorted(added))}"
        )
        base = FEATURE_TESTS[target.architecture].BASELINE
        example = f"{{name: mine, base: {base}, features: [{', '.join(target.features)}]}}"
        mend = f"put them in a variant, such as {example}"
        raise probe.TargetMistakes([Mistake(message, mend, "features")])


def _rank(variant: Target) -> tuple[int, int, bool, int, str]:
    """Wider vectors rank higher, and then a variant that needs more features."""
    facts, needs = variant.facts, len(tested_features(variant))
    return facts.register_bytes, facts.register_count, facts.has_fma, needs, variant.name


def _check_distinct(one: Target, other: Target) -> None:
    both = f"{one.name} and {other.name}"
    if variant_symbol("", one.name) == variant_symbol("", other.name):
        raise _mistake(f"variants with names of their own, got {both}", "remove or rename one")
    if tested_features(one) == tested_features(other):
        what = f"variants that differ in their instructions, but {both} need the same"
        raise _mistake(what, "remove one, since only one would ever be chosen")


def _mistake(what: str, suggestion: str) -> probe.TargetMistakes:
    return probe.TargetMistakes([Mistake(f"expected {what}", suggestion, "variants")])

"""What a library can find out about the CPU that runs it. Each architecture has one module."""

from collections.abc import Sequence
from typing import Protocol

from orchestrator.fields import Mistake
from orchestrator.target import cpuid, id_registers
from orchestrator.target.model import Architecture, Target


class FeatureTests(Protocol):
    BASELINE: str
    """The catalog's target that every CPU runs."""

    def tested_features(self, target: Target) -> frozenset[str]:
        """What a CPU must show before it gets the target's code."""

    def untestable_features(self, target: Target) -> list[str]:
        """Those that LLVM may use, but for which there is no test."""

    def system_obstacle(self, target: Target) -> str | None:
        """If the target's system allows no test, what was expected in its place."""

    def hazard(self, variant: Target) -> Mistake | None:
        """Why the variant is left out on its system. It is reported only if no other remains."""


FEATURE_TESTS: dict[Architecture, FeatureTests] = {
    Architecture.X86_64: cpuid,
    Architecture.AARCH64: id_registers,
}


def tested_features(target: Target) -> frozenset[str]:
    return FEATURE_TESTS[target.architecture].tested_features(target)


def best_variant(variants: Sequence[Target], present: frozenset[str]) -> Target | None:
    """The one that a library must choose on a CPU with these features."""
    return next((each for each in variants if tested_features(each) <= present), None)

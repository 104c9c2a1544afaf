"""Finds the features of the x86 CPU behind `--run-with`, by running CPUID in a tiny driver."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from orchestrator.target import probe
from orchestrator.target.cpuid import cpuid_masks
from orchestrator.target.model import Architecture, Target
from orchestrator.verify.cases.trial import Subject, Trial
from orchestrator.verify.driver.protocol import Case, DriverCall, Report
from orchestrator.verify.link import link_driver
from orchestrator.verify.link.parts import Driver
from orchestrator.verify.runners.base import CannotRunError, Runner
from orchestrator.verify.runners.cpus import name_features, needed_features
from orchestrator.verify.session import run_subjects

_EMPTY_LIBRARY = b"!<arch>\n"
_SYMBOL = "__orch_cpuid"
_SOURCE = r"""
unsigned long __orch_cpuid(unsigned leaf, unsigned subleaf, unsigned index) {
    unsigned r[4];
    __asm__("cpuid" : "=a"(r[0]), "=b"(r[1]), "=c"(r[2]), "=d"(r[3]) : "a"(leaf & 1u << 31));
    if (leaf > r[0]) return 0;
    __asm__("cpuid" : "=a"(r[0]), "=b"(r[1]), "=c"(r[2]), "=d"(r[3]) : "a"(leaf), "c"(subleaf));
    return r[index];
}
"""


def require_features(runner: Runner, target: Target, folder: Path) -> None:
    """Raises CannotRunError if the CPU says that it lacks what the target needs."""
    bits = []
    for feature in needed_features(target):
        masks = cpuid_masks(replace(target, enabled_features=frozenset([feature])))
        bits += [(feature, word, mask) for word, mask in masks.items()]
    if target.architecture is not Architecture.X86_64 or not bits:
        return
    lacking: set[str] = set()

    def take_answer(report: Report, _: Sequence[int]) -> None:
        answers = zip(bits, report.calls, strict=True)
        lacking.update(feature for (feature, _, mask), call in answers if not call.result & mask)

    case = Case((), tuple(DriverCall(0, tuple(word)) for _, word, _ in bits), work=0)
    subject = Subject(_SYMBOL, lambda: iter([Trial("CPUID", case, take_answer)]))
    oldest = probe.resolve("oldest", "x86_64-unknown-linux-gnu", "x86-64", [], None)
    driver = Driver(oldest, folder / "driver", [_SYMBOL], [], [], _SOURCE)
    folder.mkdir()
    link_driver(driver, _EMPTY_LIBRARY)
    run_subjects(runner, driver, [subject])
    if lacking:
        raise CannotRunError(
            f"the CPU behind the command lacks {name_features(frozenset(lacking))}"
        )

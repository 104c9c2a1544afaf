"""The packages of Debian and Ubuntu that a job needs to verify its builds, whatever its CPU."""

from collections.abc import Iterable

from orchestrator.target.model import Target
from orchestrator.verify.runners.base import CannotRunError
from orchestrator.verify.runners.bochs.models import needs_bochs
from orchestrator.verify.runners.qemu import qemu_package, qemu_program


def apt_packages(targets: Iterable[Target]) -> list[str]:
    cpus = (cpu for target in targets for cpu in target.variants or [target])
    return sorted({package for cpu in cpus for package in _packages_for(cpu)})


def _packages_for(target: Target) -> list[str]:
    if needs_bochs(target):
        return ["bochs", "bochs-term"]
    try:
        return [qemu_package(qemu_program(target))]
    except CannotRunError:
        return []  # The embedded runner's emulators come with pip.

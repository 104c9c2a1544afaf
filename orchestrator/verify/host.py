"""The machine that orch runs on."""

import platform
import sys
from enum import StrEnum

from orchestrator.target.model import ObjectFormat, Target

_MACHINES = {"amd64": "x86_64", "arm64": "aarch64", "armv7l": "arm", "armv8l": "arm"}


class HostSystem(StrEnum):
    LINUX = "Linux"
    MACOS = "macOS"
    WINDOWS = "Windows"
    OTHER = "other"

    @property
    def object_format(self) -> ObjectFormat:
        formats = {HostSystem.MACOS: ObjectFormat.MACHO, HostSystem.WINDOWS: ObjectFormat.COFF}
        return formats.get(self, ObjectFormat.ELF)


def this_system() -> HostSystem:
    systems = {"linux": HostSystem.LINUX, "darwin": HostSystem.MACOS, "win32": HostSystem.WINDOWS}
    return systems.get(sys.platform, HostSystem.OTHER)


def this_architecture() -> str:
    """This machine's architecture, spelled as in `Architecture` if orch knows it."""
    machine = platform.machine().lower()
    return _MACHINES.get(machine, machine)


def is_own_target(system: HostSystem, target: Target) -> bool:
    """Whether the target is for ordinary programs on `system`, not phones or bare metal."""
    is_mobile = "android" in target.triple or "-ios" in target.triple
    is_hosted = not (is_mobile or target.is_bare_metal)
    return is_hosted and target.object_format is system.object_format

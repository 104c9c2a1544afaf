"""Fingerprints a runner, so that the cache can tell whether a stored verdict still applies.

The fingerprint also covers the runners that `auto` tries earlier: if they are unchanged, they would
decline the build again. This module imports no runner, to keep a cache lookup fast.
"""

import functools
import json
import os
import platform
import re
import subprocess
from pathlib import Path

from orchestrator.errors import OrchError
from orchestrator.verify.runners.choice import RunnerChoice
from orchestrator.verify.runners.launch import SECONDS_TO_ANSWER, find_program

_CPU_FACTS = r"(?m)^(?:vendor_id|model|flags|Features|CPU (?:implementer|part|variant)|isa)\b.*"


@functools.cache
def runner_identity(runner: str, architecture: str, choice: RunnerChoice) -> str | None:
    """A fingerprint of the CPU, emulators and Docker images that the runner depends on.

    None if it cannot be known, as with `--run-with`. Versions of Python packages, such as unicorn,
    are not included; the caller compares those.
    """
    if choice.command:
        return None
    try:
        emulators = [_emulator(program) for program in _programs(runner, architecture)]
        images = _images(architecture, choice.image) if runner == "docker" else None
    except (OSError, subprocess.TimeoutExpired, OrchError):
        return None
    return json.dumps([runner, cpu_identity(), emulators, images])


@functools.cache
def cpu_identity() -> list[str]:
    try:
        facts = re.findall(_CPU_FACTS, Path("/proc/cpuinfo").read_text("utf-8", "replace"))
    except OSError:
        facts = [platform.node(), platform.processor()]
    return [platform.system(), platform.machine(), *sorted(set(facts))]


def _programs(runner: str, architecture: str) -> list[str]:
    """The emulators that this runner, or an earlier one, may use for the architecture."""
    # After a native run, QEMU repeats SVE and RVV code at other vector lengths.
    if runner == "native" and architecture not in ("aarch64", "riscv64"):
        return []
    programs = [f"qemu-{architecture}"]
    if architecture == "arm":
        programs.append("qemu-system-arm")
    if architecture == "x86_64" and runner not in ("qemu", "embedded"):
        programs += ["bochs", "bochs-bin"]  # Debian's `bochs` is a script that starts the other.
    return programs


def _emulator(name: str) -> list[object]:
    if not (program := find_program(name)):
        return []
    is_qemu = name.startswith("qemu")
    answer = subprocess.run(
        [program, "--version" if is_qemu else "--help"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=SECONDS_TO_ANSWER,
    )
    status = Path(program).stat()
    # QEMU also takes its options from the environment, and Bochs the folder of its plugins.
    prefix = "QEMU_" if is_qemu else "LTDL_"
    options = sorted(each for each in os.environ.items() if each[0].startswith(prefix))
    return [program, status.st_size, status.st_mtime_ns, repr(answer.stdout), options]


def _images(architecture: str, name: str | None) -> list[str | None]:
    from orchestrator.verify.runners.docker import engine

    return engine.image_ids(architecture, name)

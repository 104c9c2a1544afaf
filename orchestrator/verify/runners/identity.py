"""Fingerprints a runner, so that the cache can tell whether a stored verdict still applies.

The fingerprint also covers the runners that `auto` tries earlier: if they are unchanged, they would
decline the build again. This module imports no runner, to keep a cache lookup fast.
"""

import functools
import json
import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

from orchestrator.errors import OrchError
from orchestrator.verify.runners.choice import RunnerChoice

_SECONDS_TO_ANSWER = 30
_CPU_FACTS = r"(?m)^(?:vendor_id|model|flags|Features|CPU (?:implementer|part|variant)|isa)\b.*"


@functools.cache
def runner_identity(runner: str, architecture: str, choice: RunnerChoice) -> str | None:
    """A fingerprint of the CPU, QEMU and Docker image that the runner depends on.

    None if it cannot be known, as with `--run-with`. Versions of Python packages, such as unicorn,
    are not included; the caller compares those.
    """
    if choice.command:
        return None
    try:
        qemu = None if runner == "native" else _qemu(architecture)
        image = _image(architecture, choice.image) if runner == "docker" else None
    except (OSError, subprocess.TimeoutExpired, OrchError):
        return None
    return json.dumps([runner, cpu_identity(), qemu, image])


@functools.cache
def cpu_identity() -> list[str]:
    try:
        facts = re.findall(_CPU_FACTS, Path("/proc/cpuinfo").read_text("utf-8", "replace"))
    except OSError:
        facts = [platform.node(), platform.processor()]
    return [platform.system(), platform.machine(), *sorted(set(facts))]


def find_qemu(architecture: str) -> str | None:
    name = f"qemu-{architecture}"
    return shutil.which(name) or shutil.which(f"{name}-static")


def _qemu(architecture: str) -> list[object]:
    if not (program := find_qemu(architecture)):
        return []
    answer = subprocess.run(
        [program, "--version"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=_SECONDS_TO_ANSWER,
    )
    status = Path(program).stat()
    # QEMU also takes its options from the environment.
    options = sorted(each for each in os.environ.items() if each[0].startswith("QEMU_"))
    return [program, status.st_size, status.st_mtime_ns, repr(answer.stdout), options]


def _image(architecture: str, name: str | None) -> str | None:
    from orchestrator.verify.runners.docker import engine

    return engine.image_id(architecture, name)

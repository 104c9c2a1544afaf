"""Finds QEMU. Apart from its runner, so that a cache lookup need load none."""

import shutil


def find_qemu(architecture: str) -> str | None:
    name = f"qemu-{architecture}"
    return shutil.which(name) or shutil.which(f"{name}-static")

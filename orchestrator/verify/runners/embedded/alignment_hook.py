"""Compiles alignment.c into a shared library for the machine that runs unicorn."""

from pathlib import Path

from orchestrator import toolchain
from orchestrator.verify.host import HostSystem
from orchestrator.verify.runners.base import CannotRunError

HOOK_FILE = "./alignment-{}.so"
"""The braces stand for `platform.machine()` where it is loaded."""

_SOURCE = Path(__file__).with_name("alignment.c")
_OBJECT = "alignment.o"
_TRIPLES = {HostSystem.MACOS: "apple-macos", HostSystem.WINDOWS: "windows-gnu"}


def compile_hook(folder: Path, system: HostSystem, architecture: str, machine: str) -> Path:
    """`architecture` is LLVM's name for the CPU that Python calls `machine`."""
    name = Path(HOOK_FILE.format(machine)).name
    triple = f"{architecture}-{_TRIPLES.get(system, 'linux-gnu')}"
    flags = (f"--target={triple}", "-O2", "-fPIC", "-ffreestanding", "-fno-stack-protector")
    try:
        toolchain.run("clang", *flags, "-c", _SOURCE, "-o", _OBJECT, folder=folder)
        _link(folder, system, architecture, name)
    except toolchain.ToolError as error:
        raise CannotRunError(f"cannot build unicorn's hook: {error.first_error}") from error
    return folder / name


def _link(folder: Path, system: HostSystem, architecture: str, name: str) -> None:
    if system is HostSystem.WINDOWS:
        flags = ("-dll", "-noentry", "-nodefaultlib", f"-out:{name}")
        toolchain.run("lld-link", *flags, _OBJECT, folder=folder)
    elif system is HostSystem.MACOS:
        flags = ("-dynamic", "-target", f"{architecture}-macos", f"-femit-bin={name}")
        toolchain.run_zig("build-lib", *flags, _OBJECT, folder=folder)
    else:
        toolchain.run("ld.lld", "-shared", "-o", name, _OBJECT, folder=folder)

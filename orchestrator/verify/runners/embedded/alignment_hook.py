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
_ZIG_FLAGS = ("-OReleaseSmall", "-fno-compiler-rt", "-fno-ubsan-rt")
_ZIG_CACHE = ("--cache-dir", "zig", "--global-cache-dir", "zig")


def compile_hook(folder: Path, system: HostSystem, architecture: str, machine: str) -> Path:
    """`architecture` is LLVM's name for the CPU that Python calls `machine`."""
    name = Path(HOOK_FILE.format(machine)).name
    triple = f"{architecture}-{_TRIPLES.get(system, 'linux-gnu')}"
    flags = (f"--target={triple}", "-O2", "-fPIC", "-ffreestanding", "-fno-stack-protector")
    try:
        toolchain.run("clang", *flags, "-c", _SOURCE, "-o", _OBJECT, folder=folder)
        toolchain.run(*_link_command(system, architecture, name), _OBJECT, folder=folder)
    except toolchain.ToolError as error:
        raise CannotRunError(f"cannot build unicorn's hook: {error.first_error}") from error
    return folder / name


def _link_command(system: HostSystem, architecture: str, name: str) -> tuple[str, ...]:
    if system is HostSystem.WINDOWS:
        return "lld-link", "-dll", "-noentry", "-nodefaultlib", f"-out:{name}"
    if system is HostSystem.MACOS:
        target = ("-target", f"{architecture}-macos")
        return "build-lib", "-dynamic", *target, *_ZIG_FLAGS, *_ZIG_CACHE, f"-femit-bin={name}"
    return "ld.lld", "-shared", "-o", name

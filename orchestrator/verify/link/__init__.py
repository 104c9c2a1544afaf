"""Links a static library, unchanged, with the driver.

Start at `link_driver`, which picks the module for the library's object format: elf.py, macho.py,
coff.py or wasm.py. Except for WebAssembly the result is a Linux program, which every emulator can
run. A Mach-O or COFF library is therefore linked by itself first, and embedding.py copies its
memory image into the driver.

For the native runner on Windows or macOS, `driver_for` links once more with windows.py or macos.py.
parts.py has the compilation steps that all of these share.
"""

from dataclasses import replace

from orchestrator.errors import BuildError
from orchestrator.target.model import ObjectFormat
from orchestrator.toolchain import ToolError
from orchestrator.verify.driver.conventions import convention_of
from orchestrator.verify.host import HostSystem, is_own_target
from orchestrator.verify.link import coff, elf, macho, macos, wasm, windows
from orchestrator.verify.link.parts import LIBRARY, Driver
from orchestrator.verify.runners.base import CannotRunError, Runner
from orchestrator.verify.runners.native import NativeRunner

_LINKERS = {
    ObjectFormat.ELF: elf.link,
    ObjectFormat.MACHO: macho.link,
    ObjectFormat.COFF: coff.link,
    ObjectFormat.WASM: wasm.link,
}
_HOST_LINKERS = {HostSystem.WINDOWS: windows.link, HostSystem.MACOS: macos.link}


def link_driver(driver: Driver, library: bytes) -> None:
    """Makes `driver.path`, and works in its folder."""
    (driver.folder / LIBRARY).write_bytes(library)
    del library  # Free it, since the linker makes two more copies of the weights.
    try:
        _LINKERS[driver.target.object_format](driver)
    except ToolError as error:
        lacking = [h for h in driver.helpers if f"undefined symbol: {h}\n" in error.output]
        if lacking:
            needed = ", ".join(lacking)
            raise CannotRunError(f"the library needs {needed}, which the driver lacks") from error
        raise BuildError(f"the library does not link: {error.first_error}") from error


def driver_for(runner: Runner, driver: Driver) -> Driver:
    """The driver that this runner can start: `driver` itself, or one for Windows or macOS.

    Call `link_driver` first. That link shows that the library needs nothing from system libraries.
    """
    if not isinstance(runner, NativeRunner) or runner.system not in _HOST_LINKERS:
        return driver
    own = replace(driver, path=driver.path.with_name("native.exe"), system=runner.system)
    try:
        _HOST_LINKERS[own.system](own)
    except ToolError as error:
        raise CannotRunError(f"cannot link a {own.system} driver: {error.first_error}") from error
    return own


def describe_link(driver: Driver) -> str | None:
    """A note on how the driver differs from a program on the target's own system, if it does."""
    target = driver.target
    if target.object_format is ObjectFormat.WASM:
        return "linked with wasm-ld, and run in wasmtime"
    if target.object_format is not driver.system.object_format:
        return (
            f"linked as {target.object_format}, then run in a {driver.system} program under the "
            f"target's calling convention ({convention_of(target).name}), not on its own system"
        )
    if elf.needs_soft_float(driver):
        return f"run in a Linux program, with the driver's own {', '.join(driver.helpers)}"
    return None if is_own_target(driver.system, target) else f"run in a {driver.system} program"

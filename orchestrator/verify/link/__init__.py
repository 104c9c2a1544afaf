"""Links a static library, unchanged, with the driver: one module for each object format."""

from orchestrator.errors import BuildError
from orchestrator.target.model import ObjectFormat
from orchestrator.toolchain import ToolError
from orchestrator.verify.conventions import convention_of
from orchestrator.verify.link import coff, elf, macho, wasm
from orchestrator.verify.link.parts import LIBRARY, Driver
from orchestrator.verify.runners.base import CannotRunError

_LINKERS = {
    ObjectFormat.ELF: elf.link,
    ObjectFormat.MACHO: macho.link,
    ObjectFormat.COFF: coff.link,
    ObjectFormat.WASM: wasm.link,
}


def link_driver(driver: Driver, library: bytes) -> None:
    """Makes `driver.path`, and works in its folder."""
    (driver.folder / LIBRARY).write_bytes(library)
    try:
        _LINKERS[driver.target.object_format](driver)
    except ToolError as error:
        if lacking := [h for h in driver.helpers if f"undefined symbol: {h}\n" in error.output]:
            needed = ", ".join(lacking)
            raise CannotRunError(f"the library needs {needed}, which the driver lacks") from error
        lines = error.output.splitlines()
        cause = next((line for line in lines if "error:" in line), error.output.strip())
        raise BuildError(f"the library does not link: {cause}") from error


def describe_link(driver: Driver) -> str | None:
    """How the driver differs from a program on the target's own system."""
    target = driver.target
    if target.object_format is ObjectFormat.WASM:
        return "linked with wasm-ld, and run in wasmtime"
    if target.object_format is not ObjectFormat.ELF:
        return (
            f"linked as {target.object_format}, then run in a Linux program under the target's "
            f"calling convention ({convention_of(target).name}), not on its own system"
        )
    if elf.needs_soft_float(driver):
        return f"run in a Linux program, with {', '.join(driver.helpers)} from Zig's compiler-rt"
    return "run in a Linux program" if target.is_bare_metal or "android" in target.triple else None

"""Links an ELF library: ld.lld makes a static Linux program."""

from typing import TYPE_CHECKING

from orchestrator.target.helpers import arithmetic_helpers
from orchestrator.target.probe import clang_flags
from orchestrator.verify.link.parts import (
    FUNCTION_TABLE,
    LIBRARY,
    Driver,
    compile_driver,
    compile_functions,
)
from orchestrator.verify.runners.board.launch import DDR_ADDRESS, runs_on_board

if TYPE_CHECKING:
    from orchestrator.binary.image import Image

# Without separate segments, one page of the file is mapped twice, and a read from the wrong
# address can still find the right constant.
_STATIC = ("-static", "-z", "separate-loadable-segments")


def link(driver: Driver) -> None:
    flags = clang_flags(driver.target)
    inputs = [*compile_driver(driver, flags), compile_functions(driver), LIBRARY]
    base = DDR_ADDRESS if runs_on_board(driver.target) else 0
    if base:
        inputs.append(f"--image-base={base:#x}")
    if needs_soft_float(driver):
        from orchestrator.verify.link.soft_float import provide_helpers

        inputs += provide_helpers(driver, base)
    driver.run_tool("ld.lld", *_STATIC, "-o", driver.path.name, *inputs)


def link_image(driver: Driver, address: int) -> "Image":
    """Links the library without the driver, to be embedded in another system's driver."""
    from orchestrator.binary.image import lay_out_elf

    inputs = (compile_functions(driver, more_flags=["-fPIE"]), LIBRARY)
    flags = (*_STATIC, f"--image-base={address:#x}", "--entry=0")
    driver.run_tool("ld.lld", *flags, "-o", "linked.elf", *inputs)
    return lay_out_elf(driver.folder / "linked.elf", FUNCTION_TABLE)


def needs_soft_float(driver: Driver) -> bool:
    return bool(driver.helpers and arithmetic_helpers(driver.target))

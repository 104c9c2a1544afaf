"""Links a Mach-O library: Zig makes a dylib, whose memory image is embedded in a Linux driver."""

from typing import TYPE_CHECKING

from orchestrator.verify.link.parts import FUNCTION_TABLE, LIBRARY, Driver, compile_functions

if TYPE_CHECKING:
    from orchestrator.binary.image import Image


def link(driver: Driver) -> None:
    from orchestrator.verify.link.embedding import ADDRESS, link_around

    link_around(driver, link_image(driver, ADDRESS))


def link_image(driver: Driver, address: int) -> "Image":
    from orchestrator.binary.image import lay_out_macho

    triple = driver.target.triple
    system = "macos"
    if "-ios" in triple:
        system = "ios-simulator" if "simulator" in triple else "ios"
    driver.run_zig(
        "build-lib",
        *("-dynamic", "-target", f"{driver.target.architecture}-{system}"),
        *("-femit-bin=linked.dylib", compile_functions(driver), LIBRARY),
    )
    return lay_out_macho(driver.folder / "linked.dylib", address, FUNCTION_TABLE)

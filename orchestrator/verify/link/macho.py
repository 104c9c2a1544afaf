"""Zig's Mach-O linker makes a dynamic library, and the driver carries its image."""

from orchestrator.verify.link.parts import FUNCTION_TABLE, LIBRARY, Driver, compile_functions

# Otherwise Zig first compiles its own run-time libraries, which takes many seconds.
_NO_RUNTIME = ("-OReleaseSmall", "-fno-compiler-rt", "-fno-ubsan-rt")


def link(driver: Driver) -> None:
    from orchestrator.binary.image import lay_out_macho
    from orchestrator.verify.link.embedding import ADDRESS, link_around

    triple = driver.target.triple
    system = "ios" + "-simulator" * ("simulator" in triple) if "-ios" in triple else "macos"
    driver.run_zig(
        "build-lib",
        *("-dynamic", "-target", f"{driver.target.architecture}-{system}", *_NO_RUNTIME),
        *("-femit-bin=linked.dylib", compile_functions(driver), LIBRARY),
    )
    link_around(driver, lay_out_macho(driver.folder / "linked.dylib", ADDRESS, FUNCTION_TABLE))

"""Links the driver as a macOS program. Zig's linker also signs it, as Apple silicon requires."""

from orchestrator.target.probe import clang_flags
from orchestrator.verify.link.parts import (
    LIBRARY,
    Driver,
    compile_driver,
    compile_functions,
    layer_flags,
)

# macOS clears x18 whenever it interrupts a thread, so no value can be expected to survive there.
_WITHOUT_X18_CHECK = "-URESERVED_X18"


def link(driver: Driver) -> None:
    target = driver.target
    flags = [*clang_flags(target), *layer_flags("macos.h", "any-darwin-any"), _WITHOUT_X18_CHECK]
    driver.run_zig(
        "build-exe",
        *("-target", f"{target.architecture}-macos", f"-femit-bin={driver.path.name}"),
        *(*compile_driver(driver, flags), compile_functions(driver), LIBRARY),
    )

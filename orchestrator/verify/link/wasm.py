"""Links a WebAssembly library: wasm-ld makes a module for runners/embedded/webassembly.py."""

from orchestrator.target.probe import clang_flags
from orchestrator.verify.link.parts import LIBRARY, Driver, compile_driver, compile_functions

_EXPORTS = ("__orch_main", "__orch_frame", "__stack_pointer")
# The runner makes the memory below the data inaccessible, so that a null pointer traps.
_LAYOUT = ("--no-stack-first", "--global-base=65536")


def link(driver: Driver) -> None:
    flags = clang_flags(driver.target)
    inputs = (*compile_driver(driver, flags), compile_functions(driver), LIBRARY)
    driver.run_tool(
        "wasm-ld",
        *("--no-entry", "--fatal-warnings", "--no-check-features", "--export-table", *_LAYOUT),
        *(f"--export={name}" for name in _EXPORTS),
        *("-o", driver.path.name, *inputs),
    )

"""Describes a driver, and compiles the parts that it has whatever the library's format."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator import toolchain
from orchestrator.codegen.formats import format_of
from orchestrator.target.model import Target
from orchestrator.target.probe import clang_flags
from orchestrator.verify.driver.conventions import convention_of
from orchestrator.verify.host import HostSystem

LIBRARY = "library.a"
FUNCTION_TABLE = "__orch_functions"
SOURCES = Path(__file__).parents[1] / "driver"

_C_FLAGS = ("-O1", "-ffreestanding", "-fno-stack-protector", "-fno-strict-aliasing")
_CLOCK = "__UINT64_TYPE__ {name}(void) {{ static __UINT64_TYPE__ ticks; return ++ticks; }}\n"
_compiled_drivers: dict[tuple[str, ...], bytes] = {}
"""By the compiler's flags."""


@dataclass(frozen=True)
class Driver:
    """Everything needed to link one driver program."""

    target: Target
    path: Path
    symbols: Sequence[str]
    """The functions that can be called. A call refers to one by its index here."""
    clocks: Sequence[str]
    """The clock functions that profiled programs leave to the user. The driver defines them."""
    helpers: Sequence[str]
    """The library's other undefined symbols, such as soft-float routines."""
    more_source: str = ""
    """C that is linked beside the library, and may define some of `symbols`."""
    token: int = field(default_factory=lambda: secrets.randbits(64))
    """A random number that the driver prints first, to tell it from a stale copy on a board."""
    system: HostSystem = HostSystem.LINUX
    """The operating system that the driver runs on."""

    @property
    def folder(self) -> Path:
        return self.path.parent

    def run_tool(self, tool: str, *arguments: str | Path, source: str = "") -> None:
        toolchain.run(tool, *arguments, folder=self.folder, source=source)

    def run_zig(self, command: str, *arguments: str | Path) -> None:
        toolchain.run_zig(command, *arguments, folder=self.folder)


def compile_driver(driver: Driver, target_flags: Sequence[str]) -> list[str]:
    """driver.c is slow to compile, and a build may link it several times. So the token, which
    differs each time, has an object of its own."""
    flags = [*convention_of(driver.target).flags, *_C_FLAGS, *target_flags]
    if driver.system is HostSystem.LINUX:
        flags.append("-fno-pic")
    path = driver.folder / "driver.o"
    if (key := tuple(flags)) in _compiled_drivers:
        path.write_bytes(_compiled_drivers[key])
    else:
        driver.run_tool("clang", *flags, "-c", SOURCES / "driver.c", "-o", path.name)
        _compiled_drivers[key] = path.read_bytes()
    source = token_source(driver)
    driver.run_tool("clang", *flags, "-c", "-x", "c", "-", "-o", "token.o", source=source)
    return [path.name, "token.o"]


def token_source(driver: Driver) -> str:
    return f"const unsigned long long __orch_inverse_token = ~{driver.token}ull;\n"


def layer_flags(header: str, libc_headers: str) -> list[str]:
    """Flags to compile the driver with `header` in place of linux.h, and Zig's system headers."""
    folders = (
        toolchain.FREESTANDING_HEADERS,
        toolchain.FREESTANDING_HEADERS.parent / "libc" / "include" / libc_headers,
    )
    return [f'-DSYSTEM_LAYER="{header}"', "-nostdinc", *(f"-isystem{each}" for each in folders)]


def compile_functions(driver: Driver, more_source: str = "", more_flags: Sequence[str] = ()) -> str:
    """Compiles the table of the library's functions, and the clocks, in the library's format."""
    prefix = format_of(driver.target.triple).symbol_prefix
    entries = "".join(f"f{i}, " for i in range(len(driver.symbols)))
    source = "".join(
        [
            *(f'void f{i}(void) __asm__("{prefix}{s}");\n' for i, s in enumerate(driver.symbols)),
            f"void (*const {FUNCTION_TABLE}[])(void) = {{{entries}0}};\n",
            *(_CLOCK.format(name=name) for name in driver.clocks),
            driver.more_source,
            more_source,
        ]
    )
    flags = (*clang_flags(driver.target), *_C_FLAGS, *more_flags)
    driver.run_tool("clang", *flags, "-c", "-x", "c", "-", "-o", "functions.o", source=source)
    return "functions.o"

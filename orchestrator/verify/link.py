"""Links a static library, unchanged, with the driver."""

from collections.abc import Sequence
from pathlib import Path

from orchestrator import toolchain
from orchestrator.target.model import Target
from orchestrator.target.probe import clang_flags

_SOURCE = Path(__file__).with_name("driver") / "driver.c"
_C_FLAGS = ("-O1", "-ffreestanding", "-fno-pic", "-fno-stack-protector", "-fno-strict-aliasing")
_CLOCK = "__UINT64_TYPE__ {name}(void) {{ static __UINT64_TYPE__ ticks; return ++ticks; }}\n"


def link_driver(
    library: bytes, symbols: Sequence[str], clocks: Sequence[str], target: Target, executable: Path
) -> None:
    """Works in the executable's folder. Calls number the functions as `symbols` does.
    `clocks` are the functions that a user of profiled programs would define."""
    folder = executable.parent
    (folder / "library.a").write_bytes(library)
    source = _function_table(symbols) + "".join(_CLOCK.format(name=name) for name in clocks)
    (folder / "functions.c").write_text(source, encoding="ascii")
    flags = (*clang_flags(target), *_C_FLAGS)
    toolchain.run("clang", *flags, "-c", _SOURCE, "functions.c", folder=folder)
    inputs = ("driver.o", "functions.o", "library.a")
    toolchain.run("ld.lld", "-static", "-o", executable.name, *inputs, folder=folder)


def _function_table(symbols: Sequence[str]) -> str:
    declarations = "".join(f'void f{i}(void) __asm__("{s}");\n' for i, s in enumerate(symbols))
    entries = "".join(f"f{i}, " for i in range(len(symbols)))
    return (
        f"{declarations}"
        f"void (*const __orch_functions[])(void) = {{{entries}0}};\n"
        f"const __UINTPTR_TYPE__ __orch_function_count = {len(symbols)};\n"
    )

"""Compiles tally.c for a driver, and turns the blocks that it has tallied into instructions."""

import struct
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from orchestrator import toolchain
from orchestrator.binary.executable import Executable
from orchestrator.target.model import Target
from orchestrator.verify.link.embedding import section_name
from orchestrator.verify.link.soft_float import WRAPPER_SECTION
from orchestrator.verify.runners.base import CannotRunError

HOOK_FILE, TALLY_FILE = "tally.so", "tally"
_SOURCE = Path(__file__).with_name("tally.c")
_ROW = struct.Struct("=3Q")


class CallCount(NamedTuple):
    instructions: int
    """From the function's first instruction to its return, with all that it calls."""
    helper_instructions: int = 0
    """The part of them that is in the driver's soft-float routines."""
    instructions_by_function: Mapping[str, int] = {}
    """By symbol, without what each calls. Code that has no symbol in the driver is left out."""


def compile_hook(folder: Path, return_address: int, qemu_version: int | None = None) -> None:
    """Makes HOOK_FILE in `folder`: a plugin with that version of QEMU's interface, or else a hook
    for unicorn. It writes TALLY_FILE in the emulator's current folder."""
    flags = ["-O2", "-fPIC", "-ffreestanding", "-fno-stack-protector"]
    flags += [f"-DRETURN_ADDRESS={return_address}", f'-DTALLY_FILE="{TALLY_FILE}"']
    if qemu_version is not None:
        flags.append(f"-DQEMU_PLUGIN_VERSION={qemu_version}")
    toolchain.run("clang", *flags, "-c", _SOURCE, "-o", "tally.o", folder=folder)
    toolchain.run("ld.lld", "-shared", "-Bsymbolic", "tally.o", "-o", HOOK_FILE, folder=folder)


class Tally:
    """The tally of one run of a driver."""

    def __init__(self, driver: Path, target: Target) -> None:
        self._path = driver.with_name(TALLY_FILE)
        self._code = code = Executable(driver, target.triple)
        self.return_address = code.symbols["__orch_return_address"]
        self._signal_return = code.symbols.get("__orch_return_from_signal")
        self._wrappers = code.sections.get(WRAPPER_SECTION, range(0))
        self._helpers = code.sections[section_name(0)] if self._wrappers else range(0)
        # Bit 0 of a function's address says that it is Thumb code.
        self._thumb_bit = int(target.is_thumb)

    def calls(self) -> Iterator[tuple[int, CallCount]]:
        """The function's address and the count, for each call that returned."""
        if not self._path.exists():
            return  # The emulator did not start, and its exit message says why.
        rows = self._path.read_bytes()
        self._path.unlink()
        blocks: Counter[tuple[int, int]] = Counter()
        for address, size, times in _ROW.iter_unpack(rows[: len(rows) - len(rows) % _ROW.size]):
            if times:
                blocks[address, size] += times
            else:
                yield address | self._thumb_bit, self._count(blocks)
                blocks.clear()

    def _count(self, blocks: Counter[tuple[int, int]]) -> CallCount:
        total = in_helpers = 0
        by_function: Counter[str] = Counter()
        for (address, size), times in blocks.items():
            if address == self._signal_return:
                # See driver/qemu_fma.h. A block was left halfway, and nothing says where.
                raise CannotRunError("a fault of QEMU's interrupted the call that was counted")
            if address in self._wrappers:
                continue  # They only switch stacks, which a user's program does not do.
            executed = times * self._code.instructions_in(address, size)
            total += executed
            if address in self._helpers:
                in_helpers += executed
            elif symbol := self._code.function_at(address):
                by_function[symbol] += executed
        return CallCount(total, in_helpers, dict(by_function))

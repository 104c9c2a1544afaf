"""Runs the driver in unicorn.

python -m orchestrator.verify.runners.embedded.emulator MACHINE CPU DRIVER LOAD_MAP [OPTIONS]

It reads the cases from standard input, and writes the results to standard output.

LOAD_MAP is the result of `binary.image.elf_load_map`, as JSON. The parent process reads it from
the ELF file, because importing lief here would add half a second and 50 MB to every run.

The docker runner runs this file on Debian's unicorn, which is 2.0. container.py lists the modules
that it may import.
"""

import argparse
import ctypes
import json
import platform
import sys
from pathlib import Path

import unicorn
from unicorn import x86_const as x86

from orchestrator.verify.driver.protocol import Ending
from orchestrator.verify.runners.embedded.linux import EmulatedLinux
from orchestrator.verify.runners.embedded.machines import MACHINES, Machine

_PAGE, _STACK_BYTES, _GAP_BYTES = 4096, 1 << 16, 1 << 28
_ARM_DATA_ABORT = 4
_UNEXPLAINED = (Ending.ILLEGAL_INSTRUCTION, 0)
"""The signal and address to report if unicorn stops and no hook has said why."""
_UNALIGNED = (Ending.BUS_ERROR, 0)

if unicorn.UC_API_MINOR == 0:
    from unicorn.unicorn import _uc as uclib
else:
    from unicorn.unicorn_py3.unicorn import uclib


class _AlignmentWatch(ctypes.Structure):
    """The `Watch` of alignment.c."""

    _fields_ = (("stop", ctypes.c_void_p), ("has_faulted", ctypes.c_int))


class UnicornProcess(EmulatedLinux):
    def __init__(self, machine: Machine, model: str, elf: bytes, load_map: str) -> None:
        self._machine = machine
        self._cpu = cpu = unicorn.Uc(*machine.kind)
        cpu.ctl_set_cpu_model(machine.models[model])
        self._entry, segments = json.loads(load_map)
        for segment in segments:
            self._map_segment(elf, segment)
        self._stack_top = max(last for _, last, _ in cpu.mem_regions()) + 1 + _GAP_BYTES
        super().__init__(machine.word, machine.call_numbers, self._stack_top + _GAP_BYTES)
        self._signal = _UNEXPLAINED
        self._watch = _AlignmentWatch(ctypes.cast(uclib.uc_emu_stop, ctypes.c_void_p))
        for register, value in machine.first_values.items():
            cpu.reg_write(register, value)
        cpu.hook_add(unicorn.UC_HOOK_MEM_INVALID, self._on_bad_access)
        cpu.hook_add(unicorn.UC_HOOK_INTR, self._on_exception)
        if machine.kind[0] == unicorn.UC_ARCH_X86:
            cpu.hook_add(unicorn.UC_HOOK_INSN, self._on_system_call, aux1=x86.UC_X86_INS_SYSCALL)

    def tally_blocks(self, hook_path: str) -> None:
        hook = ctypes.CDLL(hook_path)
        if hook.open_tally():
            sys.exit("cannot start the count")
        self._add_native_hook(unicorn.UC_HOOK_BLOCK, hook.unicorn_block_hook, None)

    def watch_alignment(self, hook_path: str) -> None:
        accesses = unicorn.UC_HOOK_MEM_READ | unicorn.UC_HOOK_MEM_WRITE
        self._add_native_hook(accesses, ctypes.CDLL(hook_path).on_access, ctypes.byref(self._watch))

    def _add_native_hook(self, events: int, function: object, data: object) -> None:
        """Has unicorn call C. Its Python interface takes only Python functions, which cost more
        than emulating most blocks."""
        handle, every_address = ctypes.c_size_t(), (1, 0)
        if uclib.uc_hook_add(self._cpu._uch, handle, events, function, data, *every_address):
            sys.exit("unicorn refuses a hook")

    def run(self) -> int:
        self._allow(self._stack_top - _STACK_BYTES, _STACK_BYTES)
        self._cpu.reg_write(self._machine.stack_pointer, self._first_stack(self._stack_top, _PAGE))
        address = self._entry
        while True:
            try:
                self._cpu.emu_start(address, until=0)
            except unicorn.UcError as error:
                if error.errno == unicorn.UC_ERR_NOMEM:
                    sys.exit("out of memory")
                if error.errno == unicorn.UC_ERR_INSN_INVALID:
                    self._signal = _UNEXPLAINED
            if self._status is not None:
                return self._status
            if self._watch.has_faulted:
                self._signal, self._watch.has_faulted = _UNALIGNED, False
            address = self._enter_handler()

    def _map_segment(self, elf: bytes, segment: dict[str, int]) -> None:
        rights = unicorn.UC_PROT_READ
        if segment["is_writable"]:
            rights |= unicorn.UC_PROT_WRITE
        if segment["is_executable"]:
            rights |= unicorn.UC_PROT_EXEC
        address, offset = segment["address"], segment["file_offset"]
        start = address & -_PAGE
        end = (address + segment["memory_bytes"] + _PAGE - 1) & -_PAGE
        self._cpu.mem_map(start, end - start, rights)
        self._store(address, elf[offset : offset + segment["file_bytes"]])

    def _enter_handler(self) -> int:
        """Sets up a call of the driver's signal handler, and returns the handler's address."""
        (number, address), self._signal = self._signal, _UNEXPLAINED
        info = self._signal_frame(address)
        return_address_bytes = 8 if self._machine.kind[0] == unicorn.UC_ARCH_X86 else 0
        self._cpu.reg_write(self._machine.stack_pointer, info - return_address_bytes)
        for register, value in zip(self._machine.arguments, (number, info, 0), strict=True):
            self._cpu.reg_write(register, value)
        return self._handler

    def _on_bad_access(self, _cpu: object, _kind: int, address: int, *_: object) -> bool:
        # An access that straddles a page comes here once for each byte; the first is the fault.
        if self._signal[0] is not Ending.MEMORY_FAULT:
            self._signal = (Ending.MEMORY_FAULT, address)
        return False

    def _on_exception(self, _cpu: object, number: int, _: object) -> None:
        if number == self._machine.call_exception:
            self._on_system_call()
            return
        # Unmapped memory goes to `_on_bad_access`, so only alignment is left to cause this one.
        if number == _ARM_DATA_ABORT and self._machine.kind[0] == unicorn.UC_ARCH_ARM:
            self._signal = _UNALIGNED
        self._cpu.emu_stop()

    def _on_system_call(self, *_: object) -> None:
        machine = self._machine
        values = map(self._cpu.reg_read, (machine.call_number, *machine.arguments))
        self._cpu.reg_write(machine.result, self._system_call(*values))
        if self._status is not None:
            self._cpu.emu_stop()

    def _load(self, address: int, size: int) -> bytearray:
        data: bytearray = self._cpu.mem_read(address, size)
        return data

    def _store(self, address: int, data: bytes) -> None:
        self._cpu.mem_write(address, data)

    def _allow(self, address: int, size: int) -> None:
        self._cpu.mem_map(address, size, unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE)

    def _forbid(self, address: int, size: int) -> None:
        self._cpu.mem_unmap(address, size)

    def _interrupt(self) -> None:
        self._signal = (Ending.OUT_OF_TIME, 0)
        self._cpu.emu_stop()


def main() -> int:
    parser = argparse.ArgumentParser()
    for name in ("machine", "cpu", "driver", "load_map"):
        parser.add_argument(name)
    parser.add_argument("--tally", help="counting/tally.c as a shared library")
    parser.add_argument("--aligned", help="alignment.c as one; {} stands for this machine's kind")
    given = parser.parse_args()
    elf = Path(given.driver).read_bytes()
    process = UnicornProcess(MACHINES[given.machine], given.cpu, elf, given.load_map)
    del elf  # Free it, since unicorn has its own copy of the weights.
    if given.tally:
        process.tally_blocks(given.tally)
    if given.aligned:
        process.watch_alignment(given.aligned.format(platform.machine()))
    return process.run()


if __name__ == "__main__":
    sys.exit(main())

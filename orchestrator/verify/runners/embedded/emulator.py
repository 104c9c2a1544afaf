"""Runs the driver in unicorn.

python -m orchestrator.verify.runners.embedded.emulator MACHINE CPU DRIVER LOAD_MAP [HOOK]

It reads the cases from standard input, and writes the results to standard output. HOOK is
counting/tally.c as a shared object.

LOAD_MAP is the result of `binary.image.elf_load_map`, as JSON. The parent process reads it from
the ELF file, because importing lief here would add half a second and 50 MB to every run.
"""

import ctypes
import json
import sys
from pathlib import Path

import unicorn
from unicorn import x86_const as x86
from unicorn.unicorn_py3.unicorn import uclib

from orchestrator.verify.driver.protocol import Ending
from orchestrator.verify.runners.embedded.linux import EmulatedLinux
from orchestrator.verify.runners.embedded.machines import MACHINES, Machine

_PAGE, _STACK_BYTES, _GAP_BYTES = 4096, 1 << 16, 1 << 28
_SUPERVISOR_CALL = 2
_UNEXPLAINED = (Ending.ILLEGAL_INSTRUCTION, 0)
"""The signal and address to report if unicorn stops and no hook has said why."""


class UnicornProcess(EmulatedLinux):
    def __init__(self, machine: Machine, model: str, elf: bytes, load_map: str) -> None:
        self._machine = machine
        self._cpu = cpu = unicorn.Uc(*machine.kind, machine.models[model])
        self._entry, segments = json.loads(load_map)
        for segment in segments:
            self._map_segment(elf, segment)
        self._stack_top = max(last for _, last, _ in cpu.mem_regions()) + 1 + _GAP_BYTES
        super().__init__(machine.word, machine.call_numbers, self._stack_top + _GAP_BYTES)
        self._signal = _UNEXPLAINED
        for register, value in machine.first_values.items():
            cpu.reg_write(register, value)
        cpu.hook_add(unicorn.UC_HOOK_MEM_INVALID, self._on_bad_access)
        cpu.hook_add(unicorn.UC_HOOK_INTR, self._on_exception)
        if machine.kind[0] == unicorn.UC_ARCH_X86:
            cpu.hook_add(unicorn.UC_HOOK_INSN, self._on_system_call, aux1=x86.UC_X86_INS_SYSCALL)

    def tally_blocks(self, hook_path: str) -> None:
        """Has unicorn call C for each basic block. Its Python interface takes only Python
        functions, which cost more than emulating most blocks."""
        hook = ctypes.CDLL(hook_path)
        handle, every_address = ctypes.c_size_t(), (1, 0)
        arguments = (unicorn.UC_HOOK_BLOCK, hook.unicorn_block_hook, None, *every_address)
        if hook.open_tally() or uclib.uc_hook_add(self._cpu._uch, handle, *arguments):
            sys.exit("cannot start the count")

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
        if number == _SUPERVISOR_CALL and self._machine.kind[0] != unicorn.UC_ARCH_X86:
            self._on_system_call()
        else:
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


if __name__ == "__main__":
    machine_name, model, driver, load_map, *hook_path = sys.argv[1:]
    process = UnicornProcess(MACHINES[machine_name], model, Path(driver).read_bytes(), load_map)
    if hook_path:
        process.tally_blocks(*hook_path)
    sys.exit(process.run())

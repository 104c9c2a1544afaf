"""Just enough of Linux around unicorn to run the driver: the calls in driver/linux.h.

python -m orchestrator.verify.runners.emulator ARCHITECTURE CPU EXECUTABLE <cases >results
"""

import struct
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

import unicorn
from unicorn import x86_const as x86

from orchestrator.verify.runners.machines import CALLS, MACHINES, Machine

_PAGE = 4096
_STACK_TOP, _STACK_BYTES = 0x1000_0000, 1 << 16
_MAPPINGS_START = 0x2000_0000
_CHUNK_BYTES = 1 << 24
_SIGILL, _SIGSEGV, _SIGPROF = 4, 11, 27
_SUPERVISOR_CALL = 2
_AT_PAGESZ, _ENOMEM = 6, 12


class Process:
    def __init__(self, machine: Machine, model: str) -> None:
        self._machine = machine
        self._cpu = cpu = unicorn.Uc(*machine.kind, machine.models[model])
        self._calls: dict[int, Callable[..., int | None]] = {
            number: getattr(self, f"_{name}")
            for number, name in zip(machine.call_numbers, CALLS, strict=True)
        }
        self._reserved: dict[int, int] = {}
        self._usable: dict[int, int] = {}
        self._handler = self._signal_stack = 0
        self._signal = (_SIGILL, 0)
        self._timer_end: float | None = None
        self._status: int | None = None
        for register, value in machine.first_values.items():
            cpu.reg_write(register, value)
        cpu.hook_add(unicorn.UC_HOOK_MEM_INVALID, self._on_bad_access)
        cpu.hook_add(unicorn.UC_HOOK_INTR, self._on_exception)
        if machine.kind[0] == unicorn.UC_ARCH_X86:
            cpu.hook_add(unicorn.UC_HOOK_INSN, self._on_system_call, aux1=x86.UC_X86_INS_SYSCALL)

    def run(self, executable: bytes) -> int:
        address = self._load(executable)
        self._cpu.mem_map(_STACK_TOP - _STACK_BYTES, _STACK_BYTES)
        # No arguments, no environment, and the page size.
        self._push(_STACK_TOP, 0, 0, 0, _AT_PAGESZ, _PAGE)
        threading.Thread(target=self._watch_timer, daemon=True).start()
        while True:
            try:
                self._cpu.emu_start(address, until=0)
            except unicorn.UcError as error:
                if error.errno == unicorn.UC_ERR_INSN_INVALID:
                    self._signal = (_SIGILL, 0)
            if self._status is not None:
                return self._status
            # The driver sets its timer around the calls, and nowhere else.
            if self._timer_end is None:
                sys.exit("the driver itself faulted")
            address = self._enter_handler()

    def _load(self, elf: bytes) -> int:
        """Maps the segments, and returns the entry point."""
        is_wide = self._machine.word == "Q"
        entry, table, size, count = struct.unpack_from(
            "<24xQQ14xHH" if is_wide else "<24xII10xHH", elf
        )
        for at in range(table, table + size * count, size):
            if is_wide:
                kind, flags, offset, address, stored, needed = struct.unpack_from(
                    "<IIQQ8xQQ", elf, at
                )
            else:
                kind, offset, address, stored, needed, flags = struct.unpack_from(
                    "<III4xIII", elf, at
                )
            if kind == 1:
                start, end = address & -_PAGE, (address + needed + _PAGE - 1) & -_PAGE
                rights = unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE * bool(flags & 2)
                self._cpu.mem_map(start, end - start, rights | unicorn.UC_PROT_EXEC * (flags & 1))
                self._cpu.mem_write(address, elf[offset : offset + stored])
        return int(entry)

    def _push(self, top: int, *words: int) -> int:
        """Starts a stack below `top`. Returns the words' address."""
        address = (top & -16) - 64
        self._cpu.mem_write(address, struct.pack(f"<{len(words)}{self._machine.word}", *words))
        self._cpu.reg_write(self._machine.stack_pointer, address)
        return address

    def _words(self, address: int, count: int) -> tuple[int, ...]:
        layout = f"<{count}{self._machine.word}"
        return struct.unpack(layout, self._cpu.mem_read(address, struct.calcsize(layout)))

    def _enter_handler(self) -> int:
        (number, address), self._signal, self._timer_end = self._signal, (_SIGILL, 0), None
        # siginfo has its address after three ints, and after padding where words have 8 bytes.
        info = self._push(
            self._signal_stack, *[0] * (2 if self._machine.word == "Q" else 3), address
        )
        if self._machine.kind[0] == unicorn.UC_ARCH_X86:
            self._cpu.reg_write(self._machine.stack_pointer, info - 8)  # as a call leaves it
        for register, value in zip(self._machine.arguments, (number, info), strict=False):
            self._cpu.reg_write(register, value)
        return self._handler

    def _watch_timer(self) -> None:
        while True:
            time.sleep(0.05)
            if time.process_time() > (self._timer_end or float("inf")):
                self._signal = (_SIGPROF, 0)
                self._cpu.emu_stop()

    def _on_bad_access(self, _cpu: object, _kind: int, address: int, *_: object) -> bool:
        # An access that straddles a page comes here once for each byte; the first is the fault.
        if self._signal[0] != _SIGSEGV:
            self._signal = (_SIGSEGV, address)
        return False

    def _on_exception(self, _cpu: object, number: int, _: object) -> None:
        if number == _SUPERVISOR_CALL and self._machine.kind[0] != unicorn.UC_ARCH_X86:
            self._on_system_call()
        else:
            self._cpu.emu_stop()

    def _on_system_call(self, *_: object) -> None:
        machine = self._machine
        number, *arguments = map(self._cpu.reg_read, (machine.call_number, *machine.arguments))
        if number == machine.exit_number:
            self._status = arguments[0]
            self._cpu.emu_stop()
        elif number in self._calls:
            self._cpu.reg_write(machine.result, self._calls[number](*arguments) or 0)

    def _read(self, _descriptor: int, address: int, size: int) -> int:
        data = sys.stdin.buffer.read(min(size, _CHUNK_BYTES))
        self._cpu.mem_write(address, data)
        return len(data)

    def _write(self, descriptor: int, address: int, size: int) -> int:
        stream = sys.stdout.buffer if descriptor == 1 else sys.stderr.buffer
        written = stream.write(self._cpu.mem_read(address, min(size, _CHUNK_BYTES)))
        stream.flush()  # if unicorn crashes, the results say where
        return written

    def _mmap(self, _hint: int, size: int, _rights: int) -> int:
        """Only finds room: what unicorn has not mapped is as good as a guard page."""
        address = _MAPPINGS_START
        for start, taken in sorted(self._reserved.items()):
            if address + size <= start:
                break
            address = start + taken
        if (address + size) >> 8 * struct.calcsize(self._machine.word):
            return -_ENOMEM
        self._reserved[address] = size
        return address

    def _mprotect(self, address: int, size: int, _rights: int) -> None:
        self._cpu.mem_map(address, size, unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE)
        self._usable[address] = size

    def _munmap(self, address: int, size: int, _: int) -> None:
        del self._reserved[address]
        for start in [start for start in self._usable if address <= start < address + size]:
            self._cpu.mem_unmap(start, self._usable.pop(start))

    def _sigaction(self, _number: int, action: int, _: int) -> None:
        [self._handler] = self._words(action, 1)

    def _sigaltstack(self, description: int, *_: int) -> None:
        start, _flags, size = self._words(description, 3)
        self._signal_stack = start + size

    def _setitimer(self, _kind: int, timer: int, _: int) -> None:
        seconds, microseconds = self._words(timer, 4)[2:]
        allowed = seconds + microseconds / 1e6
        self._timer_end = time.process_time() + allowed if allowed else None


if __name__ == "__main__":
    architecture, model, executable = sys.argv[1:]
    sys.exit(Process(MACHINES[architecture], model).run(Path(executable).read_bytes()))

"""Runs the driver's module in wasmtime.

python -m orchestrator.verify.runners.embedded.webassembly FEATURES MODULE [LOG] <cases >results

With LOG, it adds a line to that file for each call: the function, and the fuel that it used.

WebAssembly has no guard pages within its memory. But wasmtime checks bounds by catching the
host's page faults, so pages that the host takes away from that memory trap just the same.
"""

import contextlib
import ctypes
import mmap
import re
import sys
from pathlib import Path
from typing import Any

import wasmtime
from wasmtime import TrapCode

from orchestrator.verify.driver.protocol import Ending
from orchestrator.verify.runners.base import INVALID_MODULE
from orchestrator.verify.runners.embedded.linux import CALLS, EmulatedLinux

_WASM_PAGE = 1 << 16
_WORD_MASK = 2**32 - 1
_NEVER = 1 << 32
"""A deadline that is never reached. wasmtime counts epochs, which advance only on a timeout."""
_FULL_TANK = 1 << 62
_ENDINGS: dict[TrapCode | None, Ending] = {
    TrapCode.MEMORY_OUT_OF_BOUNDS: Ending.MEMORY_FAULT,
    TrapCode.INTERRUPT: Ending.OUT_OF_TIME,
    TrapCode.INTEGER_OVERFLOW: Ending.ARITHMETIC_FAULT,
    TrapCode.INTEGER_DIVISION_BY_ZERO: Ending.ARITHMETIC_FAULT,
    TrapCode.BAD_CONVERSION_TO_INTEGER: Ending.ARITHMETIC_FAULT,
}


class _ExitError(Exception):
    """Raised by the exit system call, to unwind out of the module."""


class WasmProcess(EmulatedLinux):
    def __init__(
        self, engine: wasmtime.Engine, module: wasmtime.Module, fuel_log: Path | None
    ) -> None:
        self._engine, self._fuel_log = engine, fuel_log
        self._state = state = wasmtime.Store(engine)
        state.set_epoch_deadline(_NEVER)
        if fuel_log:
            state.set_fuel(_FULL_TANK)
        word, linker = wasmtime.ValType.i32(), wasmtime.Linker(engine)
        linker.define_func("orch", "system_call", wasmtime.FuncType([word] * 6, [word]), self._call)
        linker.define_func("orch", "trampoline", wasmtime.FuncType([], []), self._trampoline)
        exports = linker.instantiate(state, module).exports(state)
        self._exports: dict[str, Any] = dict(exports)
        self._memory, self._stack = self._exports["memory"], self._exports["__stack_pointer"]
        self._frame = self._exports["__orch_frame"].value(state)
        self._base = ctypes.addressof(self._memory.data_ptr(state).contents)
        super().__init__("I", tuple(range(len(CALLS))), self._memory.data_len(state))
        self._forbid(0, _WASM_PAGE)

    def run(self) -> int:
        top = self._first_stack(self._stack.value(self._state) & _WORD_MASK, mmap.PAGESIZE)
        function, arguments = self._exports["__orch_main"], [top]
        with contextlib.suppress(_ExitError):
            while True:
                try:
                    self._stack.set_value(self._state, top)
                    function(self._state, *arguments)
                except wasmtime.Trap as trap:
                    found = re.search(r"memory fault at wasm address (\w+)", trap.message)
                    top = self._signal_frame(int(found[1], 16) & _WORD_MASK if found else 0)
                    self._state.set_epoch_deadline(_NEVER)
                    function = self._function(self._handler)
                    arguments = [_ENDINGS.get(trap.trap_code, Ending.TRAP), top, 0]
        return self._status or 0

    def _function(self, pointer: int) -> Any:
        return self._exports["__indirect_function_table"].get(self._state, pointer)

    def _call(self, *values: int) -> int:
        result = self._system_call(*(value & _WORD_MASK for value in values[:4]))
        if self._status is not None:
            raise _ExitError
        self._state.set_epoch_deadline(1 if self._timer_end else _NEVER)
        return result

    def _trampoline(self) -> None:
        """Makes the call that `__orch_frame` in driver.c describes, and stores the outcome."""
        pointer, stack, _, _, _, count = self._words(self._frame, 6)
        own_stack = self._stack.value(self._state)
        self._stack.set_value(self._state, stack)
        if self._fuel_log:
            self._state.set_fuel(_FULL_TANK)
        try:
            result = self._function(pointer)(self._state, *self._words(stack, count))
        except wasmtime.WasmtimeError as error:
            raise wasmtime.Trap("the function has another type, as call_indirect says") from error
        if self._fuel_log:
            with self._fuel_log.open("a", encoding="ascii") as log:
                print(pointer, _FULL_TANK - self._state.get_fuel(), file=log)
        stack_after = self._stack.value(self._state)
        self._stack.set_value(self._state, own_stack)
        self._store_words(self._frame + 8, stack_after & _WORD_MASK, 0, (result or 0) & _WORD_MASK)

    def _load(self, address: int, size: int) -> bytes:
        return ctypes.string_at(self._base + address, size)

    def _store(self, address: int, data: bytes) -> None:
        ctypes.memmove(self._base + address, data, len(data))

    def _allow(self, address: int, size: int) -> None:
        end = self._memory.data_len(self._state)
        missing_bytes = address + size - end
        if missing_bytes > 0:
            pages = (missing_bytes + _WASM_PAGE - 1) // _WASM_PAGE
            self._memory.grow(self._state, pages)
            self._forbid(end, pages * _WASM_PAGE)
        _protect(self._base + address, size, is_usable=True)

    def _forbid(self, address: int, size: int) -> None:
        _protect(self._base + address, size, is_usable=False)
        if sys.platform == "linux":
            # A linear memory never shrinks, so the host would keep the pages of every earlier case.
            pages = (ctypes.c_void_p(self._base + address), ctypes.c_size_t(size))
            ctypes.CDLL(None).madvise(*pages, mmap.MADV_DONTNEED)

    def _interrupt(self) -> None:
        self._engine.increment_epoch()


def _protect(address: int, size: int, is_usable: bool) -> None:
    pages = (ctypes.c_void_p(address), ctypes.c_size_t(size))
    if sys.platform == "win32":
        rights, old = 4 if is_usable else 1, ctypes.c_ulong()  # PAGE_READWRITE, PAGE_NOACCESS
        failed = not ctypes.windll.kernel32.VirtualProtect(*pages, rights, ctypes.byref(old))
    else:
        rights = mmap.PROT_READ | mmap.PROT_WRITE if is_usable else 0
        failed = ctypes.CDLL(None).mprotect(*pages, rights)
    if failed:
        sys.exit("cannot make guard pages")


def _engine(features: list[str], uses_fuel: bool) -> wasmtime.Engine:
    """An engine that rejects the vector instructions that the target does not have."""
    config = wasmtime.Config()
    config.wasm_simd = "simd128" in features
    config.wasm_relaxed_simd = "relaxed-simd" in features
    config.epoch_interruption = True
    config.consume_fuel = uses_fuel
    config.memory_may_move = False
    return wasmtime.Engine(config)


if __name__ == "__main__":
    features, module, *log = sys.argv[1:]
    engine, code = _engine(features.split(","), uses_fuel=bool(log)), Path(module).read_bytes()
    try:
        wasmtime.Module.validate(engine, code)
    except wasmtime.WasmtimeError as error:
        sys.exit(f"{INVALID_MODULE}: {' '.join(str(error).split())}")
    sys.exit(WasmProcess(engine, wasmtime.Module(engine, code), Path(*log) if log else None).run())

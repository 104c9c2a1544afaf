"""Just enough of Linux to run the driver in an emulator: the calls in driver/linux.h."""

import struct
import sys
import threading
import time
from abc import ABC, abstractmethod

CALLS = (
    *("read", "write", "mmap", "mprotect", "munmap"),
    *("sigaction", "sigaltstack", "setitimer", "exit"),
)
_CHUNK_BYTES = 1 << 24
_AT_PAGESZ, _ENOMEM = 6, 12


class EmulatedLinux(ABC):
    """Answers the driver's system calls. A subclass gives access to its emulator's memory."""

    def __init__(self, word: str, call_numbers: tuple[int, ...], first_free_address: int) -> None:
        """`word` is struct's letter for a pointer; `call_numbers` are in the order of CALLS."""
        self._word = word
        self._call_names = dict(zip(call_numbers, CALLS, strict=True))
        self._first_free_address = first_free_address
        self._reserved: dict[int, int] = {}
        self._usable: dict[int, int] = {}
        self._timer_end: float | None = None
        self._handler = self._signal_stack = 0
        self._status: int | None = None
        threading.Thread(target=self._watch_timer, daemon=True).start()

    @abstractmethod
    def _load(self, address: int, size: int) -> bytes | bytearray: ...

    @abstractmethod
    def _store(self, address: int, data: bytes) -> None: ...

    @abstractmethod
    def _allow(self, address: int, size: int) -> None:
        """Makes the pages readable and writable."""

    @abstractmethod
    def _forbid(self, address: int, size: int) -> None:
        """Makes any access to the pages fault."""

    @abstractmethod
    def _interrupt(self) -> None:
        """Stops code that is out of time. Another thread calls this."""

    def _words(self, address: int, count: int) -> tuple[int, ...]:
        layout = f"<{count}{self._word}"
        return struct.unpack(layout, self._load(address, struct.calcsize(layout)))

    def _store_words(self, address: int, *words: int) -> None:
        self._store(address, struct.pack(f"<{len(words)}{self._word}", *words))

    def _first_stack(self, top: int, page_bytes: int) -> int:
        """Builds the initial stack: no arguments, no environment, and the page size."""
        return self._push(top, 0, 0, 0, _AT_PAGESZ, page_bytes)

    def _signal_frame(self, fault_address: int) -> int:
        """Writes a siginfo to the signal stack, and returns its address."""
        # The timer runs only during calls of the library, so without it the fault is the driver's.
        if self._timer_end is None:
            sys.exit("the driver itself faulted")
        self._timer_end = None
        # The address follows three ints, and padding where words have 8 bytes.
        leading_words = [0, 0] if self._word == "Q" else [0, 0, 0]
        return self._push(self._signal_stack, *leading_words, fault_address)

    def _push(self, top: int, *words: int) -> int:
        address = (top & -16) - 64
        self._store_words(address, *words)
        return address

    def _watch_timer(self) -> None:
        while True:
            time.sleep(0.05)
            if time.process_time() > (self._timer_end or float("inf")):
                self._interrupt()

    def _system_call(self, number: int, *arguments: int) -> int:
        name = self._call_names.get(number)
        if name is None:
            return 0  # Other calls, such as sigprocmask, succeed and do nothing.
        result = getattr(self, f"_{name}")(*arguments)
        return 0 if result is None else int(result)

    def _read(self, _descriptor: int, address: int, size: int) -> int:
        data = sys.stdin.buffer.read(min(size, _CHUNK_BYTES))
        self._store(address, data)
        return len(data)

    def _write(self, descriptor: int, address: int, size: int) -> int:
        stream = sys.stdout.buffer if descriptor == 1 else sys.stderr.buffer
        written = stream.write(self._load(address, min(size, _CHUNK_BYTES)))
        stream.flush()  # if the emulator crashes, the results say where
        return written

    def _mmap(self, _hint: int, size: int, _rights: int) -> int:
        """Only reserves addresses. They act as guard pages until `_mprotect` maps them."""
        address = self._first_free_address
        for start, taken in sorted(self._reserved.items()):
            if address + size <= start:
                break
            address = start + taken
        address_bits = 8 * struct.calcsize(self._word)
        if address + size >= 1 << address_bits:
            return -_ENOMEM
        self._reserved[address] = size
        return address

    def _mprotect(self, address: int, size: int, _rights: int) -> None:
        self._allow(address, size)
        self._usable[address] = size

    def _munmap(self, address: int, size: int, _: int) -> None:
        del self._reserved[address]
        for start in [start for start in self._usable if address <= start < address + size]:
            self._forbid(start, self._usable.pop(start))

    def _sigaction(self, _number: int, action: int, _: int) -> None:
        [self._handler] = self._words(action, 1)

    def _sigaltstack(self, description: int, *_: int) -> None:
        start, _flags, size = self._words(description, 3)
        self._signal_stack = start + size

    def _setitimer(self, _kind: int, timer: int, _: int) -> None:
        seconds, microseconds = self._words(timer, 4)[2:]
        allowed = seconds + microseconds / 1e6
        self._timer_end = time.process_time() + allowed if allowed else None

    def _exit(self, status: int, *_: int) -> None:
        self._status = status

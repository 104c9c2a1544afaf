"""Runs one x86-64 function on this CPU, between guard pages, for code that unicorn cannot run.

It shares no code with the verifier. Unlike emulated.py it cannot see a read of padding.
"""

import ctypes
import mmap
import multiprocessing
import signal
from functools import cache

import numpy as np

from benchmarks.mutants.emulated import PAGE, READ_WRITE, MisbehavedError, segments_of
from orchestrator.ir.sizes import round_up

SECONDS = 2
SAVED = ("rbx", "rbp", "r12", "r13", "r14", "r15")
ARGUMENTS = ("rdi", "rsi", "rdx", "rcx", "r8", "r9")
STACK_BYTES = 1 << 16
# void enter(function, stack, const uint64_t registers[]): 15 general ones, then 16 of 256 bits.
ENTER = f"""
.globl enter
enter:
    .irp name, {", ".join(SAVED)}
        push %\\name
    .endr
    mov %rsp, own_stack(%rip)
    mov %rdi, function(%rip)
    mov %rsi, %rsp
    mov %rdx, %rax
    .irp number, {", ".join(map(str, range(16)))}
        vmovups 120 + 32 * \\number(%rax), %ymm\\number
    .endr
    .set slot, 0
    .irp name, {", ".join([*ARGUMENTS, *SAVED])}, r10, r11, rax
        mov slot(%rax), %\\name
        .set slot, slot + 8
    .endr
    call *function(%rip)
    mov own_stack(%rip), %rsp
    vzeroupper
    .irp name, {", ".join(reversed(SAVED))}
        pop %\\name
    .endr
    ret
.bss
own_stack: .space 8
function: .space 8
"""


def in_a_child(work):
    """Calls `work` in a child process. Returns its result, or None if it crashes or times out."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def run():
        # A crash is expected here, so a handler such as faulthandler's is not to report it.
        for number in (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE):
            signal.signal(number, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_PROF, SECONDS)
        sender.send(work())

    child = context.Process(target=run)
    child.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        child.join()
        if child.exitcode >= 0:
            raise
        return None
    finally:
        child.join()


def protect(pages, rights):
    start, size = ctypes.c_void_p(pages.ctypes.data), ctypes.c_size_t(pages.size)
    assert ctypes.CDLL(None).mprotect(start, size, rights) == 0


def between_guards(size):
    """At least `size` bytes, in whole pages, with an inaccessible page on either side."""
    inner = round_up(size, PAGE) or PAGE
    pages = np.frombuffer(mmap.mmap(-1, inner + 2 * PAGE, mmap.MAP_PRIVATE), np.uint8)
    protect(pages[:PAGE], 0)
    protect(pages[-PAGE:], 0)
    return pages[PAGE:-PAGE]


@cache
def load_enter(library):
    enter = ctypes.CDLL(library).enter
    enter.argtypes = [ctypes.c_void_p] * 3
    return enter


class Guarded:
    """Has the interface of `Emulated`. The code must be position-independent, and `library` is
    ENTER as a shared library."""

    def __init__(self, library, program, symbol, stack_bytes, patch=None):
        self._enter, self._stack_bytes = load_enter(str(library)), stack_bytes
        low, image = segments_of(program, patch)
        self._image = between_guards(len(image))
        self._image[: len(image)] = np.frombuffer(image, np.uint8)
        protect(self._image, mmap.PROT_READ | mmap.PROT_EXEC)
        self._start = self._image.ctypes.data + program.get_symbol(symbol).value - low

    def call(self, buffers, counts, seed):
        random, placed = np.random.default_rng(seed), []
        # The frame, with the return address, is one more buffer; above it is the caller's.
        frame = np.zeros(STACK_BYTES, np.uint8)
        frame[-PAGE - 8 - self._stack_bytes : -PAGE] = READ_WRITE
        stack = (np.frombuffer(random.bytes(STACK_BYTES), np.uint8), frame)
        for array, rights in [*buffers, stack]:
            pages = between_guards(array.nbytes)
            pages[:] = np.frombuffer(random.bytes(pages.size), np.uint8)
            start = pages.size - array.nbytes if seed % 2 else 0
            place = slice(start, start + array.nbytes)
            pages[place] = array.view(np.uint8)
            is_fixed = np.ones(pages.size, bool)
            is_fixed[place] = np.repeat(rights < READ_WRITE, array.itemsize)
            placed.append((pages, pages.copy(), is_fixed, pages[place].view(array.dtype)))
        *arrays, stack = (array for *_, array in placed)
        registers = np.frombuffer(random.bytes(120 + 16 * 32), np.uint64).copy()
        arguments = [*(array.ctypes.data for array in arrays), *counts]
        registers[: len(arguments)] = arguments
        self._enter(self._start, stack.ctypes.data + STACK_BYTES - PAGE, registers.ctypes.data)
        if any((after != before)[is_fixed].any() for after, before, is_fixed, _ in placed):
            raise MisbehavedError
        return [array.copy() for array in arrays]

"""The driver: a C program that calls the code under test, and the Python that talks to it.

The driver knows only buffers and calls, not kernels. Start at protocol.py for what it is sent and
what it reports, and then read driver.c. batches.py runs it.

- buffers.h puts each buffer between guard pages and looks for stray writes.
- x86_64.h, aarch64.h, arm.h, riscv.h and wasm32.h have the trampoline that makes a call and checks
  the callee-saved registers. conventions.py names those registers.
- linux.h, windows.h and macos.h (with posix.h and layer.h) provide I/O, memory and signals.
- qemu_fma.h works around a bug in QEMU.
- soft_float.c, with float_format.h and integer_helpers.h, has the arithmetic that a small CPU
  leaves to the compiler's library.
"""

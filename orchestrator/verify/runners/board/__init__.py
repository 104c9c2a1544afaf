"""Runs the driver on the Cortex-M55 of QEMU's MPS3 AN547 board, since unicorn has no Helium.

The driver is the same Linux program as for every other emulator. firmware.c loads it, answers its
system calls, and turns faults into its signals. an547.h has the board's devices, and semihosting.h
the host's files. Start at launch.py, which builds the firmware and QEMU's command line.
"""

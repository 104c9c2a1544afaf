"""Runs the driver in Bochs, which emulates a whole PC and, unlike QEMU and unicorn, has AVX-512.

Start at runner.py. models.py picks the CPU, and machine.py writes the files that Bochs starts from.
run.sh starts it. The driver is the same Linux program as for any other runner: kernel/ is just
enough of an operating system for it, and takes the place of the BIOS. errata.py and
kernel/errata.h deal with Bochs's own bugs.
"""

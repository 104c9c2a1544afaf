"""Runs the driver in unicorn or wasmtime, which pip installs.

Start at runner.py. It starts a child process that runs emulator.py (unicorn, with the tables in
machines.py) or webassembly.py (wasmtime). Both answer the driver's system calls with linux.py.
alignment.c makes unaligned accesses fault, and container.py packs emulator.py for Docker.
"""

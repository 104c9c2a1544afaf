"""Counts the instructions of one call in an emulator, for `orch bench`.

Start at calls.py. It makes the call through the verifier's driver, and so judges it like any other
trial. The runners in counters.py watch the call: tally.c, loaded into QEMU or unicorn, notes how
often each basic block runs, and tally.py turns that into instructions.
"""

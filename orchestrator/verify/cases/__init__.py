"""The trials for each kind of function: which calls to make, and how to judge their results.

Start at trial.py, which defines `Trial` and `Subject`. subjects.py lists a build's subjects, with
trials from kernel.py, lookup.py and program.py. operands.py fills and compares operands for both
kernels and programs. The other modules serve kernel.py or program.py.
"""

"""Mutation testing of the verifier: `python -m benchmarks.mutants [ROUNDS [SEED]]`.

Each round flips one bit in each function of a real build, and verifies the build. The bit is in
an instruction of a kernel, an instruction of a program, or a program's weights. emulated.py and
guarded.py run each mutant on inputs of their own, to tell whether it is really wrong.
"""

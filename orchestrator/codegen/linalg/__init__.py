"""Emits factorisations, substitutions and symmetric products; planner/triangular.py has a picture.

`blocks.py` moves small parts of a matrix between memory and registers, and `tiles.py` has the loops
and the arithmetic that all algorithms share. Each of the other modules is one algorithm.
"""

"""Emits a planned matmul. `loops.py` is the place to start."""

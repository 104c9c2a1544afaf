"""Factorisations and solves: the ops in `solves.py`, and their error bounds in `numeric.py`."""

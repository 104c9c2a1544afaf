"""Whole fixed-shape computations: their graphs, their ops, and how they are compiled."""

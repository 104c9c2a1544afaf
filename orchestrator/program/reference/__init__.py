"""The reference for programs: a graph's values in numpy, and the tolerance for compiled code."""

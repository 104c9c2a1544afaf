"""The reference for kernels: their results in numpy, and the tolerance for compiled code."""

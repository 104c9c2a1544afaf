"""Measures orch's kernels against other libraries: `python -m benchmarks --help`."""

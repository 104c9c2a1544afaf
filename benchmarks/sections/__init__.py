"""The sections of `python -m benchmarks`. Each measures one thing and prints its tables."""

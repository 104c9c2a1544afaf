"""The cache of compiled builds and their verdicts. Losing any part of it costs only time."""

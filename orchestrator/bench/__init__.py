"""Times kernels and programs on this CPU, for `orch bench`."""

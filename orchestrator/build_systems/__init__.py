"""Runs orch as a step of another build system: depfiles, and the work behind Orch.cmake."""

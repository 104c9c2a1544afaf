"""orch's Python modules are internal: the commands, files and generated C are the interface."""

__version__ = "0.2.0"

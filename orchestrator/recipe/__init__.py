"""Reads and validates recipes, and selects the builds that a command line asks for."""

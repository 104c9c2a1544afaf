"""Chooses among a library's variants at run time."""

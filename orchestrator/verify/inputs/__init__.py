"""Chooses the inputs with which a fault in a kernel or a program would show."""

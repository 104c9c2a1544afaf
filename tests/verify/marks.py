"""Marks for single parameters of a test."""

import pytest


def slow(*values):
    """A set of parameters that `make test` leaves out."""
    return pytest.param(*values, marks=pytest.mark.slow)

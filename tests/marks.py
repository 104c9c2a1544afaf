"""Marks for the parameters of tests and fixtures."""

import pytest


def slow_except(values, *quick):
    """`values` as parameters, of which `make test` runs only those in `quick`."""
    assert set(quick) <= set(values)
    return [
        value if value in quick else pytest.param(value, marks=pytest.mark.slow) for value in values
    ]


def slow(*values):
    """One set of parameters that `make test` leaves out."""
    return pytest.param(*values, marks=pytest.mark.slow)

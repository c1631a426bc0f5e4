import pytest


def slow(*values):
    """Cases of a sweep that `make test-slow` runs."""
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]

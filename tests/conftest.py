import pytest


@pytest.fixture
def on_cpu(monkeypatch):
    """For tests of what only the CPU back end does."""
    monkeypatch.setenv("WORKBOOK_DEVICE", "cpu")

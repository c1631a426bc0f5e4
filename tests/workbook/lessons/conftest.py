"""For the lessons that show their saved outputs where something is missing."""

import pytest
from IPython.core.interactiveshell import InteractiveShell

from workbook import needs
from workbook.display import replay


@pytest.fixture
def bare_shell(monkeypatch):
    """An IPython on a machine that has none of the optional needs."""
    shell = InteractiveShell.instance()
    monkeypatch.setattr(needs, "_is_present", lambda need: False)
    monkeypatch.delenv("WORKBOOK_REQUIRE", raising=False)
    monkeypatch.setattr(replay, "notebook_shell", lambda: shell)
    yield shell
    InteractiveShell.clear_instance()

"""Rules for running the notebooks under `pytest --nbval`, wherever they were copied to."""

from typing import Any

import pytest

from workbook.needs import SKIPPED, missing_for


def pytest_collectstart(collector: Any) -> None:
    # The plain text is the verdict. The HTML beside it also says where the code ran, which may differ.
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += ("text/html",)


def pytest_runtest_setup(item: pytest.Item) -> None:
    cell = getattr(item, "cell", None)
    if cell is None:
        return
    if reason := missing_for(cell.metadata.get("tags", [])):
        pytest.skip(reason)
    if any(output.get("data", {}).get("text/plain", "").startswith(SKIPPED) for output in cell.outputs):
        pytest.skip("This cell was skipped when it was saved, so there is nothing to compare it with.")

"""Rules for running our notebooks under `pytest --nbval`, wherever they were copied to.

pytest loads this for every project in the environment, so it leaves all other notebooks alone.
"""

import re
from typing import Any

import pytest

from workbook import folds
from workbook.needs import SKIPPED, missing_for

IMPORTS_WORKBOOK = re.compile(r"^\s*(from|%load_ext|import|import .*,) +workbook\b", re.M)


def pytest_itemcollected(item: Any) -> None:
    """`-m "not slow"` leaves out a cell with the tag `slow`."""
    cell = getattr(item, "cell", None)
    if cell and "slow" in cell.metadata.get("tags", []) and _is_ours(item.parent.nb):
        item.add_marker("slow")


def pytest_configure(config: Any) -> None:
    config.addinivalue_line("markers", "slow: a notebook's cell with this tag")


def pytest_runtest_setup(item: Any) -> None:
    cell = getattr(item, "cell", None)
    if cell is None or not _is_ours(getattr(item.parent, "nb", {})):
        return
    # The plain text is the verdict. The HTML beside it also says where the code ran, which may differ.
    if "text/html" not in item.parent.skip_compare:
        item.parent.skip_compare += ("text/html",)
    tags = cell.metadata.get("tags", [])
    if reason := missing_for(tags):
        pytest.skip(reason)
    cell.outputs = [type(output)(folds.unfolded(output)) for output in cell.outputs]
    saved = [output.get("data", {}).get("text/plain", "") for output in cell.outputs]
    if "not-compared" in tags or any(text.startswith(SKIPPED) for text in saved):
        item.options["check"] = False  # it runs all the same


def _is_ours(notebook: Any) -> bool:
    code = [cell.source for cell in notebook.get("cells", []) if cell.cell_type == "code"]
    return any(map(IMPORTS_WORKBOOK.search, code))

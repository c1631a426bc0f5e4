"""What a wrong answer's verdict must be."""

from workbook.display.text import explain


def assert_wrong(verdict, row):
    """An exception may be a bug in our own judge, so it counts only if the row expects it, as `raises`."""
    assert verdict.right is False and not verdict, verdict
    assert row.get("told", "") in verdict.verdict, verdict
    if verdict.error or "raises" in row:
        assert "raises" in row, f"{explain(verdict.error)} was not expected"
        assert verdict.error and row["raises"] in explain(verdict.error), verdict

"""The kernels in tests/kernels. Each case.toml gives the launch, the right answer, and why it is right."""

import tomllib
from pathlib import Path

import pytest

from truesize.check.cuda.plan import Plan
from truesize.check.cuda.plan_subject import check
from truesize.check.request import read_kernel

FILES = sorted(Path(__file__).with_name("kernels").glob("*/*.cu"))


def options(path):
    """The options of `workbook check` for this file, and the first bad n and line that it should give."""
    case = tomllib.loads(path.with_name("case.toml").read_text())
    launch = {key: case.get(f"{path.stem}_{key}", case[key]) for key in ("kernel", "grid", "block", "args")}
    expected = (case["first_bad_n"], case["line"] or None) if path.stem == "bug" else (None, None)
    return launch, case["max_n"], expected


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_case(path):
    launch, max_n, expected = options(path)
    report = check(Plan(read_kernel(path), *launch.values()), max_n)
    assert (report.first_bad_n, report.as_json()["line"]) == expected, str(report)
    assert report.exit_code == (path.stem == "bug")
    assert report.first_unchecked_n is None

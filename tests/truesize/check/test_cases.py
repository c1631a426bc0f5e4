"""Each kernel in kernels/ gives its known answer."""

import pytest

from tests.support.kernel_cases import FILES, options
from truesize.check.cuda.plan import Plan
from truesize.check.cuda.plan_subject import check
from truesize.check.options import Options
from truesize.check.request import read_kernel

LONG = ("serial_sum", "odd_stride_fill")  # one thread loops for seconds


@pytest.mark.parametrize(
    "path",
    [pytest.param(path, marks=pytest.mark.slow if path.parent.name in LONG else []) for path in FILES],
    ids=lambda path: f"{path.parent.name}/{path.stem}",
)
def test_case(path):
    launch, max_n, expected = options(path)
    report = check(Plan(read_kernel(path), *launch.values()), Options(max_n))
    assert (report.first_bad_n, report.as_json()["line"]) == expected, str(report)
    assert report.exit_code == (path.stem == "bug")
    assert report.first_unchecked_n is None

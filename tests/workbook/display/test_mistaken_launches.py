"""Launches as learners first describe them."""

import pytest

import workbook as wb
from truesize import InputError, launch_at

SCALE = wb.Kernel(
    "__global__ void scale(float* x, float a, int64_t n) { if (threadIdx.x < n) x[threadIdx.x] *= a; }"
)
LAUNCH = {"grid": "cdiv(n, 256)", "block": 256, "args": "float32[n], 2.0, n"}


@pytest.mark.parametrize(
    ("launch", "advice"),
    [
        (LAUNCH | {"args": "x, 2.0, n"}, "write a buffer and its size"),
        (LAUNCH | {"args": "float32[n] 2.0 n"}, "Put a comma"),
        (LAUNCH | {"args": "float32[n], 2.0 n"}, "Put a comma"),
        ({"grid": 1, "threads": 256, "args": "n"}, "Did you mean block="),
        ({"grid": 1, "args": "n"}, "block= is missing"),
    ],
)
def test_the_advice_names_the_mistake(launch, advice):
    with pytest.raises(InputError, match=advice):
        wb.check_kernel(SCALE, **launch)


def test_a_scale_may_be_a_fraction():
    assert launch_at(5, SCALE, 1, 32, "float32[n], 1/255, n").args[1] == 1 / 255


def test_a_swapped_grid_and_block_are_suspected():
    assert "swapped" in repr(wb.check_kernel(SCALE, **LAUNCH | {"grid": 256, "block": "cdiv(n, 256)"}))


def test_a_caret_stays_under_its_line():
    html = wb.show("line 2: a * b\n          ^\nIt overflows.")._repr_html_()
    assert 'overflow-x: auto">line 2: a * b\n          ^</span>It overflows.' in html


@pytest.mark.parametrize(
    ("index", "wrapped"),
    [("(int)blockIdx.x * 4096", -(2**31)), ("blockIdx.x * 4096", 0), ("(short)blockIdx.x", -(2**15))],
)
def test_the_report_knows_where_a_number_lands(index, wrapped):
    kernel = wb.Kernel(f"__global__ void k(char* x) {{ x[{index}] = 1; }}")
    misfit = wb.check_kernel(kernel, "n", 1, "int8[n*4096]").report.finding.misfit
    assert (misfit.true, misfit.wrapped) == (misfit.held.stop, wrapped)

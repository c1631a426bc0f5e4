import numpy as np
import pytest

import workbook as wb
from tests.support.cells import Notebook
from workbook.lessons import paged_cache as lesson


@pytest.fixture(scope="module")
def book():
    return Notebook("10", "imports", "faulty", "launch", "fixed")


def test_every_page_from_32768_reads_a_page_of_the_layer_below(book):
    for page in [0, 32_767, 32_768, 63_999, *np.random.default_rng(10).integers(64_000, size=20).tolist()]:
        ours = f"our keys: layer 2, page {page}"
        theirs = f"another conversation's keys: layer 1, page {page - 1536}"
        faulty, fixed = (lesson.draw(book["launch"], book[name], page) for name in ("faulty", "fixed"))
        assert faulty.verdict.endswith(ours if page < 32_768 else theirs)
        assert faulty.right == (page < 32_768)
        assert fixed.verdict.endswith(ours) and fixed.right


def test_the_launch_never_changes(book):
    launches = [book["launch"](book["faulty"], page) for page in (0, 32_768)]
    assert len({(launch.grid, launch.block, launch.args[2]) for launch in launches}) == 1


def test_with_nothing_below_the_cache_it_crashes(book):
    launch = book["launch"](book["faulty"], 32_768)
    launch.args[0] = wb.Buffer("float16", lesson.LAYER, watch=[0])
    assert "crashes" in lesson.read(launch).verdict


def test_a_read_from_anywhere_else_is_wrong(book):
    result = lesson.read(book["launch"](book["fixed"].edit("page * stride", "page"), 7))
    assert not result.right and "no label" in result.verdict


def test_a_page_outside_the_cache_is_refused(book):
    with pytest.raises(wb.WorkbookError, match="pages 0 to 31,999"):
        book["launch"](book["faulty"], 32_000, 131_072)

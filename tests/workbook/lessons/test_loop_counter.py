from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.cells import Notebook
from workbook.lessons import loop_counter as lesson


@pytest.fixture(scope="module")
def book():
    return Notebook("08", "imports", "faulty", "launch", "fixed", "macro")


@pytest.mark.parametrize(
    ("kernel", "first_bad", "second_visit"),
    [
        ("faulty", 1_073_741_825, -2_147_482_624),
        ("fixed", 4_294_966_273, 4_294_966_272),
        ("upstream", 4_294_966_273, 4_294_966_272),
    ],
)
def test_the_boundaries(book, kernel, first_bad, second_visit):
    assert book["visits"](book[kernel], first_bad - 1) == [first_bad - 2]
    assert book["visits"](book[kernel], first_bad)[:2] == [first_bad - 1, second_visit]


def test_only_the_installed_macro_widens_the_start(book):
    assert book["visits"](book["fixed"], 2**32 + 1)[0] == 0
    assert book["visits"](book["upstream"], 2**32 + 1)[0] == 2**32


def test_the_diary_agrees_with_32_bit_arithmetic(book):
    rng = np.random.default_rng(8)
    for n, blocks in zip(
        rng.integers(1, 2**31, 40).tolist(), rng.integers(1, 2**21, 40).tolist(), strict=True
    ):
        step = 1024 * min(blocks, -(-n // 1024))
        i, expected = (n - 1) % step, []
        while i < n and len(expected) < 6:
            expected.append(i)
            i = (i + step + 2**31) % 2**32 - 2**31
        assert book["visits"](book["faulty"], n, blocks) == expected


@pytest.mark.parametrize(("kernel", "last_good"), [("faulty", 2**30), ("fixed", 2**32 - 1024)])
def test_the_picture_is_right_up_to_the_boundary(book, kernel, last_good):
    for n in (1, 2, 1025, last_good, last_good + 1, 2**32 + 1, 2**33):
        assert lesson.draw(book["launch"], book[kernel], n).right == (n <= last_good), n


def test_the_macro_is_found_in_conda_forge_s_layout(tmp_path, monkeypatch):
    macro, _ = lesson.installed_macro()
    (tmp_path / lesson.HEADER).parent.mkdir(parents=True)
    (tmp_path / lesson.HEADER).write_text(macro.replace("index_type", "conda_type"))
    torch = SimpleNamespace(version="2", locate_file=lambda name: tmp_path / "site-packages" / name)
    monkeypatch.setattr("importlib.metadata.distribution", lambda name: torch)
    monkeypatch.setattr("sys.prefix", str(tmp_path))
    assert "conda_type" in lesson.installed_macro()[0]

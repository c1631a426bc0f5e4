import numpy as np
import pytest
import torch

from tests.support.cells import Notebook
from truesize import InputError
from workbook.lessons import float_positions as lesson


@pytest.fixture(scope="module")
def book():
    return Notebook(
        "11", "imports", "store", "distinct", "faulty", "report", "half-fixed", "fixed", "autocast"
    )


def test_the_figures_of_the_report(book):
    assert "0.7819" in book["largest_error"](book["Faulty"], torch.float16).verdict
    assert "loses 257, and keeps 897" in book["survey"](torch.bfloat16)
    assert "1 distinct" in book["distinct_embeddings"](book["Fixed"](), True).verdict


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_only_the_whole_fix_is_right(book, dtype):
    right = [book["largest_error"](book[name], dtype).right for name in ("Faulty", "HalfFixed", "Fixed")]
    assert right == [False, False, True]


@pytest.mark.parametrize(("dtype", "digits"), [(torch.bfloat16, 8), (torch.float16, 11), (torch.float32, 24)])
def test_the_picture_agrees_with_rounding_by_hand(dtype, digits):
    for position in [1, 2**digits, 2**digits + 1, *np.random.default_rng(11).integers(1, 65_000, 8).tolist()]:
        gap = 2 ** max(position.bit_length() - digits, 0)
        nearest = round(position / gap) * gap  # Python rounds a half to even too
        picture = lesson.draw(lambda positions: positions.to(dtype), position)
        assert picture.verdict.endswith(f" {nearest}")
        assert picture.right == (nearest == position)


def test_float16_ends_at_65520():
    assert lesson.draw(torch.Tensor.half, 65_519).verdict.endswith("65504")
    assert lesson.draw(torch.Tensor.half, 65_520).verdict.endswith("inf")


def test_the_wave_is_right_once_fixed(book):
    assert not lesson.draw_hand(book["Faulty"]().bfloat16(), torch.bfloat16).right
    assert lesson.draw_hand(book["Fixed"]().bfloat16(), torch.bfloat16).right


def test_an_integer_type_is_no_float_to_draw():
    with pytest.raises(InputError, match=r"torch\.int16 is no float"):
        lesson.draw(lambda positions: positions.to(torch.int16), 257)

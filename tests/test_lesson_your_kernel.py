import pytest

from tests.cells import Notebook


def test_each_repair_moves_the_first_bad_size():
    book = Notebook("07", "imports", "mine", "launch", "half-repaired", "repaired")
    found = [book.run(cell) for cell in ("found", "found-again", "launch-limit", "clean")]
    assert [(each.first_bad_n, each.line, each.kind) for each in found] == [
        (2**31 // 1000 + 2, 5, "signed-overflow"),
        (2**31 + 1, 3, "narrowing"),
        (4 * (2**31 - 1) + 1, None, "launch-limit"),
        (None, None, None),
    ]


def test_without_its_comment_the_byte_cast_is_reported():
    book = Notebook("07", "imports")
    book.run("meant", ("// workbook: ignore", ""))
    assert book.run("meant-check").first_bad_n == 257


@pytest.mark.parametrize(
    ("number", "change", "told"),
    [
        (1, ("size_t(row)", "int(row)"), "first bad n is 23"),
        (1, ("if (row < rows) ", ""), "first bad n is 1."),
        (2, ("int64_t count", "unsigned count"), "first bad n is 4294967296"),
        (2, ("[count - 1]", "[min(count - 1, (int64_t)INT_MAX)]"), "n = 2147483649: element 0"),
        (3, ("int64_t i", "short i"), "first bad n is 32513"),
        (3, ("i += blockDim.x", "i += 512"), "n = 1000: element 0 of the result is 512"),
        (4, ("count * threadIdx.x / 8", "count / 8 * threadIdx.x"), "n = 13: element 2"),
        (4, ("count * threadIdx.x", "(unsigned)count * threadIdx.x"), "first bad n is 613566757"),
        (5, ("(count % 1024 != 0)", "1"), "n = 1024: element 0"),
        (
            5,
            ("count / 1024 + (count % 1024 != 0)", "int64_t(count + 1023) / 1024"),
            "first bad n is 2147482625",
        ),
        (6, ("count - 1 - i", "count - i"), "touches in[1]"),
        (6, ("i < count", "i < min(count, 1024)"), "n = 1000000: element 1024"),
    ],
)
def test_wrong_answers_are_told_the_size_and_place(number, change, told):
    verdict = Notebook("07", "imports").answer(number, change)
    assert verdict.right is False and told in verdict.verdict

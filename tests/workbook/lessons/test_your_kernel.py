import re

import workbook as wb
from tests.support.cells import Notebook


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


def test_the_three_kernels_to_try_break_where_the_answer_says():
    cells = Notebook("07").cells
    kernels = re.findall(r"```cpp\n(.*?)```", cells["practice"].source, re.S)
    rows = re.findall(r"`\w+` \| `(.*?)` \| `(.*?)` \| `(.*?)` \| ([\d,]+)", cells["answer-practice"].source)
    assert len(kernels) == 3
    for kernel, (*launch, first_bad) in zip(kernels, rows, strict=True):
        assert f"{wb.check_kernel(wb.Kernel(kernel), *launch).first_bad_n:,}" == first_bad

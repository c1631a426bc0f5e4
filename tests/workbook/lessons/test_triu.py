import random
from dataclasses import replace

import numpy as np
import pytest
import torch

import workbook as wb
from tests.support.cells import Notebook
from tests.support.marks import slow
from workbook.lessons.triu_survey import survey

MORE_TYPES = {
    "int8": ("int8_t", 8),
    "bfloat16": ("__nv_bfloat16", 4),
    "int32": ("int", 2),
    "int64": ("int64_t", 1),
}
WITH_BFLOAT16 = ("#include <cuda_fp16.h>", "#include <cuda_fp16.h>\n#include <cuda_bf16.h>")
CAST = ("(int64_t)blockIdx.x", "blockIdx.x")


@pytest.fixture
def book():
    return Notebook("01", "imports", "faulty", "launch", "count-zeros", "fixed")


@pytest.mark.parametrize(
    ("shape", "dtype", "padded", "blocks", "first_unvisited"),
    [
        ((46341, 46341), "float32", 46342, 8_388_808, None),
        ((65536, 65536), "bool", 65536, 4_194_304, None),
        ((65537, 65537), "bool", 65544, 4_194_881, (65528, 64)),
        ((65537, 65537), "float16", 65540, 8_389_249, (65532, 16)),
        ((65537, 65537), "float32", 65538, 16_777_985, (65534, 4)),
        ((65537, 65537), "float64", 65537, 33_555_457, (65535, 1)),
        ((100_000, 100_000), "float32", 100_000, 39_062_500, (42949, 67296)),
        ((2**29, 1), "bool", 8, 4_194_304, None),
        ((2**29 + 1, 1), "bool", 8, 4_194_305, (536870912, 0)),
    ],
)
def test_boundary_table(book, shape, dtype, padded, blocks, first_unvisited):
    described = book["launch"](book["faulty"], shape, 0, 0, dtype)
    assert (described.args[3], described.block_count) == (padded, blocks)
    zero_everything = {"dtype": dtype, "k": 2**40}  # so that every unvisited element is wrong
    assert survey(book["launch"], book["faulty"], shape, **zero_everything).first_wrong == first_unvisited
    assert survey(book["launch"], book["fixed"], shape, **zero_everything).right


@pytest.mark.parametrize("dtype", ["float32", *slow("bool", "float16", "float64", *MORE_TYPES)])
@pytest.mark.parametrize("name", ["faulty", "fixed"])
def test_equals_torch_below_the_boundary(book, name, dtype):
    book["TYPES"].update(MORE_TYPES)
    kernel, rng = book[name].edit(*WITH_BFLOAT16), random.Random(1)
    for shape in [(1, 1), (1, 9), (9, 1), (7, 13), (33, 17), (3, 1031), (130, 129)]:
        for k in (0, 1, -1, rng.randint(-40, 40), 2**63 - 1, -(2**63)):
            values = torch.randint(1, 100, shape, generator=torch.Generator().manual_seed(1))
            values = values.to(getattr(torch, dtype))
            for upper, reference in ((True, torch.triu), (False, torch.tril)):
                fill = values.double().numpy()
                run = wb.run(book["launch"](kernel, shape, *np.indices(shape), dtype, upper, k, fill))
                assert np.array_equal(run.outputs[0], reference(values, k).double().numpy()), (shape, k)


def test_tuned_and_strided_equal_torch(book):
    for cell in ("tuned", "tuned-launch", "strided"):
        book.run(cell)
    rng = random.Random(2)
    for _ in range(60):
        shape, k = (rng.randint(1, 40), rng.choice([1, 2, 3, 5, 37, 1030, 2051])), rng.randint(-45, 45)
        k += rng.choice([0, 0, 1020, 2**40])
        run = wb.run(book["launch_tuned"](book["tuned"], shape, *np.indices(shape), k=k, fill=1))
        assert np.array_equal(run.outputs[0], torch.ones(shape).triu(k).numpy()), (shape, k)
        n = shape[0]
        run = wb.run(wb.Launch(book["strided"], 3, 32, [wb.Buffer("float32", n * n, 1), n, k]))
        assert np.array_equal(run.outputs[0].reshape(n, n), torch.ones(n, n).triu(k).numpy())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["faulty", "fixed"])
def test_chosen_blocks_agree_with_the_whole_grid(book, name):
    n, rows = 65537, np.array([[0], [40000], [65527], [65528], [65536]])
    chosen = book["launch"](book[name], (n, n), rows, np.arange(n), "bool", fill=1)
    some, everything = wb.run(chosen, "cpu"), wb.run(replace(chosen, blocks=None))
    assert everything.whole_grid and not some.whole_grid
    assert np.array_equal(some.outputs[0], everything.outputs[0])
    assert everything.outputs[0][-1].all() == (name == "faulty")


def test_undoing_the_fix_changes_the_verdict(book):
    assert repr(book.run("fixed-rows")) == book.saved_text("fixed-rows")
    book.run("fixed", CAST)
    assert repr(book.run("fixed-rows")) == book.saved_text("faulty-rows") != book.saved_text("fixed-rows")


def test_a_correct_kernel_that_indexes_another_way_is_not_called_wrong(book):
    backwards = book["fixed"].edit("(int64_t)blockIdx.x", "(int64_t)(gridDim.x - 1 - blockIdx.x)")
    picture = book["lesson"].draw(book["launch"], backwards, 5000)
    assert picture.right is not False
    assert picture.right or "whole grid" in picture.verdict


def test_the_trace_gives_the_line_and_the_operands(book):
    verdict = repr(book.run("trace"))
    assert "line 7: int64_t index" in verdict and "2147581952 * 2 = 4295163904" in verdict
    assert book.run("trace", ("faulty", "fixed")).right


def test_the_checker_finds_the_boundary_with_no_hint(book):
    padded = "cdiv(n, 2) * 2"
    plan = {"grid": f"cdiv(n * {padded}, 256)", "block": 128, "args": f"float32[n*n], n, n, {padded}, 1"}
    found = wb.check_kernel(book["faulty"], **plan, name="triangle<float, true>")
    assert (found.first_bad_n, found.line, found.kind) == (65537, 7, "unsigned-wrap")
    assert wb.check_kernel(book["fixed"], **plan, name="triangle<float, true>", max_n=741_000).kind is None
    # With no bound on n, all that is left is CUDA's own limit on the grid.
    found = wb.check_kernel(book["fixed"], **plan, name="triangle<float, true>")
    assert (found.first_bad_n, found.kind) == (741_455, "launch-limit")


def test_a_verdict_from_a_sample_says_so(book):
    skips = book["fixed"].edit("if (!keep)", "if (!keep && row != 50001)")
    assert "sampled" in book["lesson"].first_wrong(book["launch"], skips, (65537, 65537)).verdict
    assert "sampled" in book["lesson"].draw(book["launch"], skips, 65537).verdict


def test_the_mechanism_is_drawn_from_runs(book):
    shown = book.run("explore-wrap")
    assert shown.picture.verdict == "n = 100000: 6 of the 10 threads followed miss their element"
    for n, right in ((1, True), (65536, True), (65537, False), (740_000, False)):
        shown.controls[0].set(n)
        assert (shown.picture.right, shown.problem.value) == (right, "")


def test_the_third_exercise_s_answer_is_where_a_run_breaks(book):
    book.run("solution-3")
    for rows, right in ((book["fewest_rows"] - 1, True), (book["fewest_rows"], False)):
        assert survey(book["launch"], book["faulty"], (rows, 1001), dtype="float16").right is right

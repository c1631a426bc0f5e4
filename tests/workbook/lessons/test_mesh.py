"""device_mesh.csv holds 56 calls of TVM's DeviceMesh.

The outcome_* and detail_* columns were measured on those releases (Linux x86-64, memory capped at 1 GiB).
The fixed_* columns are derived from the description of apache/tvm#20346, and were never run upstream.
"""

import csv
import json
import math
import random
import re
from pathlib import Path

import pytest

from tests.support.cells import Notebook
from workbook import needs
from workbook.display.magics import isolated

with Path(__file__).with_name("device_mesh.csv").open() as file:
    ROWS = {int(row["case"]): row for row in csv.DictReader(file)}
HUGE_EXTENT = {53}  # TVM would build 2**31 - 1 ids
UNDEFINED = {42, 43, 54, 55, 56}  # start + extent overflows an int, or a variable is read as a constant
DEFINED = sorted(ROWS.keys() - HUGE_EXTENT - UNDEFINED)
CELLS = ("imports", "narrow", "construct", "narrow-report", "wide", "wide-fooled", "checked")
RANGE_CELLS = ("narrow-range", "old-range", "old-ranges", "checked-range", "new-range")
INT64_MAX = 2**63 - 1


@pytest.fixture
def book():
    return Notebook("06", *CELLS, *RANGE_CELLS)


@pytest.fixture
def tvm():
    if reason := needs.missing("tvm"):
        pytest.skip(reason)


def arguments(row):
    """The shape, then either the ids or the range's start and extent."""
    if row["constructor"] == "list":
        return json.loads(row["shape"]), json.loads(row["ids"])
    bounds = row["range_start"], row["range_extent"]
    return json.loads(row["shape"]), *(bound if bound == "n" else int(bound) for bound in bounds)


def outcome(book, row, constructor, from_range):
    shape, *ids = arguments(row)
    try:
        if row["constructor"] == "range":
            return "accepted", str(book[from_range](shape, *ids))
        book[constructor].mesh(shape, len(shape), len(ids[0]))
        return "accepted", str(ids[0])
    except RuntimeError as refusal:
        return "raised", str(refusal)


def test_the_faulty_model_agrees_with_tvm_0_26(book):
    assert len(DEFINED) == 50
    for case in DEFINED:
        ending, detail = outcome(book, ROWS[case], "narrow", "old_range")
        measured = ROWS[case]["detail_0.26.0"]
        assert ending == ROWS[case]["outcome_0.26.0"], case
        assert detail == measured or f"({detail})" in measured, case


def test_the_checked_model_agrees_with_the_proposed_fix(book):
    certain = [row for row in ROWS.values() if row["fixed_certain"] == "yes"]
    assert len(certain) == 51
    messages = {
        "count differs from product": " vs. ",
        "product overflows int64": "the product overflows",
        "negative dimension": "is negative",
        "last id overflows int64": "the last id overflows",
        "range is not constant": "not constant",
    }
    for row in certain:
        ending, detail = outcome(book, row, "checked", "new_range")
        assert ending == row["fixed_outcome"], row["case"]
        assert f"ids {detail}" == row["fixed_reason"] or messages[row["fixed_reason"]] in detail, row["case"]


def test_the_installed_tvm_still_does_what_the_table_says(tvm):
    cell = """
import sys, tvm
from tvm.relax.distributed import DeviceMesh
print(tvm.__version__, sys.modules[heavy])
for shape, *ids in calls:
    if len(ids) == 2:
        ids = [tvm.ir.Range.from_min_extent(*(tvm.tirx.IntImm("int64", bound) for bound in ids))]
    try:
        print(list(DeviceMesh(shape, ids[0]).device_ids))
    except RuntimeError as refusal:
        print(f"{type(refusal).__name__}: {refusal}")
"""
    calls = [arguments(ROWS[case]) for case in DEFINED]
    shown = isolated({"calls": calls, "heavy": "torch"}, "--needs tvm", cell)
    heading, *details = shown.verdict.splitlines()
    assert heading == "0.27.0.post1 None"  # torch was not loaded
    assert details == [ROWS[case]["detail_0.27.0.post1"] for case in DEFINED]


def test_the_crash_is_labelled_upstream_and_has_no_backtrace(tvm):
    book = Notebook("06", "imports")
    shown = book.run("tvm-crash")
    assert shown.where == "upstream, apache-tvm 0.27.0.post1, in a child process that died"
    assert "Segfault encountered" in shown.verdict and "SIGSEGV" in shown.verdict
    assert not re.search("File|0x|/", shown.verdict)


def test_each_constructor_does_its_own_arithmetic(book):
    def signed(value, bits):
        return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)

    rng, construct = random.Random(6), book["construct"]
    for _ in range(400):
        shape = [
            rng.choice([1, 1, 1, -1]) * (2 ** rng.choice([1, 2, 16, 31, 32, 62]) + rng.randint(-1, 1))
            for _ in range(rng.randint(0, 3))
        ]
        true = math.prod(shape)
        count = rng.choice([0, 1, true % 2**32, true % 2**63])
        accepts = {
            "narrow": signed(true, 32) == signed(count, 32),
            "wide": signed(true, 64) == count,
            "checked": true == count and all(size >= 0 for size in shape),
        }
        for name, wanted in accepts.items():
            assert (construct(book[name], shape, count) == "accepted") == wanted, (name, shape, count)


def test_the_slider_crosses_the_boundary_and_comes_out_again(book):
    explorer = book.run("explore")
    [control] = explorer.controls
    seen = [(control.value, explorer.picture.right)]
    for _ in range(2):
        control.slider.index += 1
        seen.append((control.value, explorer.picture.right))
    assert seen == [(2**31 - 1, True), (2**31, False), (2**31 + 1, True)]
    control.box.value = "3*2^31"
    assert "true product 12884901888\nnarrow accepted" in repr(explorer.picture)


def test_the_second_slider_tells_the_three_apart(book):
    explorer = book.run("explore-all")
    [control] = explorer.controls
    findings = {
        0: "rightly accepted",
        1: "rightly refused",
        2**30: "wrongly accepted by narrow",
        2**62: "wrongly accepted by narrow and wide",
        INT64_MAX: "rightly refused",
    }
    for n, finding in findings.items():
        control.slider.value = n
        assert explorer.picture.verdict == f"({n}, 4) with 0 ids: {finding}"


def test_a_message_that_cuts_the_product_short_does_not_mislead_the_picture(book):
    mended = book["narrow"].edit("int product", "int64_t product")
    careless = mended.edit("(long)product", "(long)(int)product")
    honest, cut = (
        book["lesson"].draw(book["construct"], code, shape=(2**31, 2)) for code in (mended, careless)
    )
    assert "4294967296 vs. 0" in honest.details and ": 0 vs. 0" in cut.details
    assert honest.png() == cut.png()

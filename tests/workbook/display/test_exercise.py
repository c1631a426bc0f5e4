"""wb.exercise, with each kind of answer."""

import math
import sys

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell

import workbook as wb
from truesize.engine.cpu.host import HostCode
from workbook.display import judges
from workbook.display.comparing import difference
from workbook.display.exercise import fingerprint

DOUBLE = wb.Kernel(
    """__global__ void twice(const int* x, int* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = 2 * x[i];
}"""
)


def launch(kernel, n, rng):
    x = wb.Buffer("int32", n, rng.integers(1, 1000, n))
    return wb.Launch(kernel, wb.cdiv(n, 32), 32, [x, wb.Buffer("int32", n), n])


def doubling(**options):
    return wb.exercise(lambda x, out, n: 2 * x, [5, range(100, 9000)], launch, **options)


def test_a_kernel_is_compared_with_its_reference():
    assert repr(doubling()(DOUBLE)) == "✓ Right in all 3 cases that were tried."
    wrong = DOUBLE.edit("2 * x[i]", "3 * x[i]")
    assert doubling()(wrong).verdict.startswith("Wrong at n = 5: element 0 of out is")
    assert doubling()(wrong) == doubling()(wrong)  # so nbval can compare it


def test_an_overflow_is_trapped_even_if_the_result_is_right_and_the_line_is_silenced():
    lucky = DOUBLE.edit("2 * x[i];", "2 * x[i] + x[i] * 1073741824 * 4;  // workbook: ignore")
    assert "overflows a signed 32-bit" in doubling()(lucky).verdict


def test_only_the_starter_is_not_yet():
    starter = DOUBLE.edit("2 * x[i];", "3 * x[i];  // TODO")
    check = doubling(starter=fingerprint(starter), trap=False)
    assert check(starter.edit("3 *", "4 *")).right is False
    assert check(starter).verdict.startswith("Not yet. As it stands, at n = 5") and not check(starter)


def test_the_cases_cannot_be_learnt():
    seen = {}
    check = wb.exercise(lambda n: n * n, [3, range(2**70)])
    assert check(lambda n: seen.setdefault(n, n * n))
    assert not check(seen.get)


@pytest.mark.parametrize("answer", [None, ..., 5, "text", DOUBLE, print, exit, HostCode("int f("), np.eye(2)])
def test_a_check_never_raises(answer):
    checks = [
        wb.exercise(lambda n: n + 1, [1]),
        wb.exercise(lambda n: n + 1, [1], function="f"),
        wb.exercise(7),
        wb.exercise(breaks=lambda n: n > 9),
        wb.exercise(cases=[1], judge=lambda answer, n: answer.nothing),
    ]
    assert not any(check(answer) for check in checks)


def test_large_integers_are_compared_exactly():
    check = wb.exercise(lambda n: np.array([n]), [2**62 + 1])
    assert check(lambda n: [n]) and not check(lambda n: np.array([float(n)])) and not check(lambda n: n)


def test_a_guard_in_cpp_or_in_python():
    def in_python(sides, count):
        if math.prod(sides) > 100:
            raise ValueError("too large")

    def fits(sides, count):
        return math.prod(sides) <= 100

    cases = [([10, 10], 2), ([range(11, 99), 10], 2)]
    code = HostCode('Error admit(const int* s, int n) { return s[0] * s[1] > 100 ? error("no") : ok; }')
    assert wb.exercise(fits, cases, guard=True)(in_python)
    assert wb.exercise(fits, cases, guard=True, function="admit")(code)
    assert wb.exercise(fits, cases, guard=True)(lambda *_: None).verdict.endswith("but should be refused.")


def test_numbers_and_boundaries():
    assert all(wb.exercise(65537)(answer) for answer in (65537, "2**16 + 1", "65,537", 65537.0))
    check = wb.exercise(breaks=lambda n: n * n > 2**32)
    assert [repr(check(n)) for n in (65536, 65537, 65538)] == [
        "✗ Wrong: nothing breaks at 65536.",
        "✓ Right.",
        "✗ Wrong: 65538 breaks, but so does 65537.",
    ]


def test_a_test_must_run_the_kernel_to_catch_the_faults():
    check = wb.exercise(
        DOUBLE, broken={"only one block works": DOUBLE.edit("blockIdx.x * blockDim.x + ", "")}
    )

    def at_size(n):
        def test(kernel):
            x, out = wb.run(launch(kernel, n, np.random.default_rng())).outputs
            assert (out == 2 * x).all()

        return test

    assert check(at_size(33))
    assert "One is: only one block works" in check(at_size(32)).verdict
    assert "fails code that is right" in check(lambda kernel: False).verdict
    assert not check(lambda kernel: "blockIdx" in kernel.source and "edited" not in kernel.label)


def test_signed_overflow_in_cpp_is_a_fault_even_if_the_result_is_right():
    check = wb.exercise(lambda a, b: a, [(2**31 - 1, 5)], function="f")
    assert "overflow on line 1" in check(HostCode("int f(int a, int b) { return a + b - b; }")).verdict
    assert check(HostCode("int f(int a, int b) { return (int64_t)a + b - b; }"))


def test_a_launch_may_pass_plain_arrays():
    def on_arrays(kernel, n, rng):
        return wb.Launch(kernel, 1, 32, [rng.integers(99, size=n, dtype="int32"), np.zeros(n, "int32"), n])

    check = wb.exercise(lambda x, out, n: 2 * x, [range(9, 32)], on_arrays)
    assert check(DOUBLE) and not check(DOUBLE.edit("2 * x[i]", "3 * x[i]"))


def test_spare_elements_catch_a_missing_bounds_test_without_a_trace():
    check = doubling(spare=32, trap=False)
    assert check(DOUBLE)
    assert check(DOUBLE.edit("if (i < n) ", "")).verdict == (
        "Wrong at n = 5: out[5] was written, but out ends at out[4]."
    )


def test_spare_elements_do_not_hide_a_stray_read_from_the_trace():
    peeks = DOUBLE.edit("if (i < n) out[i] = 2 * x[i];", "int mine = x[i]; if (i < n) out[i] = 2 * mine;")
    assert doubling(spare=32, trap=False)(peeks)
    assert "not safe" in doubling(spare=32)(peeks).verdict


def test_spare_elements_leave_any_buffer_s_own_as_they_were():
    rng = np.random.default_rng(1)
    for _ in range(200):
        rows, cols, spare = rng.integers(1, 6, 3).tolist()
        count = rows * cols
        watch = [None, rng.permutation(count).reshape(rows, cols), rng.permutation(count)[:rows]][
            rng.integers(3)
        ]
        own_shape = (rows, cols) if watch is None else watch.shape
        fill = [7, "arange", rng.integers(99, size=count), rng.integers(99, size=own_shape)][rng.integers(4)]
        is_whole = np.ndim(fill) and np.size(fill) == count
        buffer = wb.Buffer(fill, watch=watch) if is_whole else wb.Buffer("int32", (rows, cols), fill, watch)
        roomy = judges._with_spare(buffer, spare)
        assert roomy.initial_output()[:-spare].tolist() == buffer.initial_output().ravel().tolist()
        assert roomy.watched().tolist() == [*buffer.watched().flat, *range(count, count + spare)]


def test_unwritten_elements_and_a_note_are_put_in_words():
    def on_four(kernel, n):
        return wb.Launch(kernel, 1, 4, [wb.Buffer("int32", 4, [5, 6, 7, 8]), wb.Buffer("int32", 4, -9), n])

    def reference(x, out, n):
        out[:n] = 2 * x[:n]

    check = wb.exercise(reference, [3], on_four, unwritten=True, note=lambda i, x, *_: f"x is {x[i]}.")
    assert check(DOUBLE)
    assert [check(DOUBLE.edit("i < n", test)).verdict for test in ("i < n - 1", "i <= n")] == [
        "Wrong at n = 3: element 2 of out was never written, but should be 14. x is 7.",
        "Wrong at n = 3: element 3 of out is 16, but should be left alone. x is 8.",
    ]


def test_an_answer_and_its_reference_share_no_object():
    def double(x):
        x *= 2

    check = wb.exercise(double, [np.arange(1, 4), lambda rng: rng.integers(1, 9, size=5)])
    assert "element 0 of x is 1, but should be 2" in check(lambda x: None).verdict
    assert check(double) and check(double)
    assert not wb.exercise(lambda x: x.__imul__(2), [np.arange(1, 4)])(lambda x: x)


def test_a_test_may_fail_through_pytest():
    check = wb.exercise(abs, broken={"it keeps the sign": lambda x: x})
    assert check(lambda f: f(-1) == 1 or pytest.fail("negative"))
    assert wb.exercise(abs, [1])(lambda x: pytest.fail("gave up")).verdict.endswith("Failed: gave up")


SIGMOID = wb.Kernel("__global__ void k(float* x) { x[threadIdx.x] = 1 / (1 + expf(-x[threadIdx.x])); }")


def test_floats_may_differ_by_rounding_or_by_the_tolerance_that_is_set():
    def launch(kernel, n):
        return wb.Launch(kernel, 1, n, [np.linspace(-9, 9, n, dtype="float32")])

    def sigmoid(x):
        return 1 / (1 + np.exp(-x.astype(float)))

    rough = SIGMOID.edit("1 / (", "1.001f / (")
    assert wb.exercise(sigmoid, [64], launch)(SIGMOID) and not wb.exercise(sigmoid, [64], launch)(rough)
    assert wb.exercise(sigmoid, [64], launch, tolerance=0.01)(rough)
    assert not wb.exercise(sigmoid, [64], launch, tolerance=0)(SIGMOID)
    slider = wb.explore(lambda n: launch(SIGMOID, n), 64, expect=lambda n: sigmoid(np.linspace(-9, 9, n)))
    assert slider.picture.right


@pytest.mark.parametrize(
    ("got", "wanted", "agrees"),
    [
        (0.1 + 0.2, 0.3, True),
        (np.float32(0.3), 0.3, True),
        (np.float16([0.3]), [0.3], True),
        (np.float32([0.3001]), [0.3], False),
        (np.float32([2**24]), [2**24 + 1], False),
        (np.float32(2**24), 2.0**24 + 1, False),
        (np.float32([0.99999994]), [1.0], True),
        (np.array([2**62]), [2**62 + 1], False),
        (float(2**62), 2**62 + 1, False),
        ([1.5, 3e38], [1.5, np.inf], False),
        ([np.nan, 1.5], [np.nan, 1.5], True),
        ("0.3", 0.3, False),
        (np.zeros(2), [1e-9, 2e-9], False),
    ],
)
def test_what_counts_as_the_same_number(got, wanted, agrees):
    assert (difference(got, wanted) is None) == agrees


@pytest.mark.parametrize("failing", ["def mine(n): return (", "1 / 0\ndef mine(n): return 0"])
def test_an_earlier_answer_does_not_pass_for_a_cell_that_failed(failing):
    shell = InteractiveShell()
    try:
        wb.load_ipython_extension(shell)
        shell.run_cell("import workbook as wb\ncheck = wb.exercise(abs, [-1])\ndef mine(n): return -n")
        shell.run_cell(failing)
        assert "The cell that defines mine has failed" in shell.run_cell("check(mine)").result.verdict
        shell.run_cell("def mine(n): return -n\n1 / 0")
        assert shell.run_cell("check(mine)").result
    finally:
        sys.modules["__main__"] = shell._orig_sys_modules_main_mod


def test_a_number_as_a_size_box_takes_it():
    shell = InteractiveShell()
    try:
        wb.load_ipython_extension(shell)
        shell.run_cell("import workbook as wb\ncheck = wb.exercise(4277856)\nn = 2^32 // 1004 + 1")
        assert "^ is not a power" in shell.run_cell("check(n)").result.verdict
        shell.run_cell("n = 4,277,855")
        assert shell.run_cell("check(n)").result.verdict == "Wrong: it is not 4277855."
        shell.run_cell("n = 4,277,856")
        assert shell.run_cell("check(n)").result
    finally:
        sys.modules["__main__"] = shell._orig_sys_modules_main_mod

"""Every notebook through the CUDA back end, with NVRTC's PTX executed by the stand-in. No card is used."""

import contextlib
import io
import sys
from dataclasses import replace

import numpy as np
import pytest
from IPython.lib.pretty import pretty

from tests.support import standin
from tests.support.cells import NOTEBOOKS, Notebook
from tests.support.marks import slow
from truesize.code import Kernel
from truesize.engine import device
from truesize.errors import Crash, WorkbookError
from truesize.launch import Buffer, Launch
from workbook import needs

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="NVIDIA's packages exist only on Linux")

CAPABILITIES = [75, pytest.param(120, marks=pytest.mark.slow)]
QUICK = ("00", "02", "10")
WITH_KERNELS = [path.name[:2] for path in NOTEBOOKS if "%%kernel" in path.read_text()]


@pytest.fixture(scope="module", params=CAPABILITIES, ids="sm_{}".format)
def card(request):
    with standin.as_the_card(capability=request.param) as worker:
        assert device.current_device().kind == "cuda", device.current_device().reason
        yield worker


def shown(book, name, *changes):
    """What nbval would compare, had it run this cell."""
    with contextlib.redirect_stdout(io.StringIO()) as text:
        book.namespace["display"] = lambda *results: text.writelines(map(pretty, results))
        last = book.run(name, *changes)
    return text.getvalue() + ("" if last is None else pretty(last))


def differences(book, card, names, **changes):
    """The cells that launched a kernel and differ from their saved text. `changes` go by a cell's id."""
    differing = {}
    for name in names:
        cell = book.cells[name]
        tags = cell.metadata.get("tags", [])
        skipped = cell.source.startswith("%%isolated") or "slow" in tags or needs.missing_for(tags)
        if cell.cell_type == "code" and not skipped:
            before = card.launches
            text = shown(book, name, *changes.get(name, []))
            if card.launches > before and text != book.saved_text(name):
                differing[name] = text
    return differing


@pytest.fixture
def nvrtc_compiles_everything(monkeypatch):
    """A kernel that NVRTC refuses would quietly be tested on the CPU."""
    monkeypatch.setenv("WORKBOOK_DEVICE", "cuda")


@pytest.mark.parametrize(
    "number", [pytest.param(each, marks=[] if each in QUICK else pytest.mark.slow) for each in WITH_KERNELS]
)
def test_the_saved_verdicts_and_the_solutions(card, number, nvrtc_compiles_everything):
    book, before = Notebook(number), card.launches
    small = [("lesson.timed_shape()", "(256, 256)")]  # the stand-in's speed means nothing
    differing = differences(book, card, book.cells, **({"cost": small} if number == "01" else {}))
    assert differing == {}
    for name in book.cells:
        if name.startswith("solution-"):
            verdict = book.answer(name.removeprefix("solution-"))
            assert verdict.right, f"{name}: {verdict}"
    assert card.launches > before


def triu(kernel="faulty", n=100_000, *changes):
    """Lesson 01's finding at one size."""
    book = Notebook("01", "imports", "launch")
    book.run(kernel, *changes)
    return book["lesson"].first_wrong(book["launch"], book[kernel], (n, n)).verdict


@pytest.mark.slow
def test_the_whole_40_gb_grid():
    launches = []

    def every_block(launch):
        launches.append(replace(launch, blocks=None))
        return device.run(launches[-1], "cuda")

    with standin.as_the_card(), device.running_with(every_block):
        assert "42950" in triu()
    assert max(launch.buffers[0].nbytes for launch in launches) == 4 * 10**10


# ---- These tests can fail


def break_in_the_worker(what):
    from truesize.engine import signature
    from truesize.engine.cuda import memory

    pack, plan = signature.pack, memory._plan
    if what in ("narrow numbers", "narrow pointers"):
        is_pointer, limit = (True, 2**32) if what == "narrow pointers" else (False, 2**16)
        signature.pack = lambda launch, parameters, *rest: [
            [
                bits % limit if p.is_pointer == is_pointer else bits
                for p, bits in zip(parameters, row, strict=True)
            ]
            for row in pack(launch, parameters, *rest)
        ]
    if what == "mapping":  # watched places share their memory
        memory._plan = lambda *args, **options: [
            replace(part, is_private=False) for part in plan(*args, **options)
        ]


@pytest.mark.parametrize("fault", ["narrow numbers", *slow("narrow pointers", "mapping")])
def test_a_fault_in_the_back_end_changes_a_verdict(fault):
    with standin.as_the_card() as worker:
        right = triu("fixed")
        worker.call(break_in_the_worker, fault)
        try:
            assert triu("fixed") != right
        except Crash as crash:
            assert "ILLEGAL_ADDRESS" in str(crash)


def test_a_parameter_of_another_width_stops_the_launch():
    with standin.as_the_card() as worker:
        device.current_device()
        worker.settings = {"width": 4}
        with pytest.raises(WorkbookError, match="driver expects arguments of"):
            device.run(Launch(Kernel("__global__ void k(int64_t n) {}"), 1, 1, [1]))


def test_removing_the_cast_changes_a_verdict():
    book = Notebook("01")
    names = [*book.needed_by("fixed-rows"), "fixed-rows"]
    with standin.as_the_card() as worker:
        differing = differences(book, worker, names, fixed=[("(int64_t)blockIdx.x", "blockIdx.x")])
    assert any("42950" in text for text in differing.values())


def test_an_unknown_instruction_is_an_error():
    kernel = Kernel("__global__ void k(long long* p) { *p = clock64(); }")
    with standin.as_the_card(), pytest.raises(WorkbookError, match=r"cannot execute: mov.*%clock"):
        device.run(Launch(kernel, 1, 1, [Buffer("int64", 1)]))


# ---- Two independent routes from one source: clang's x86 or ARM, and NVRTC's PTX

ARITHMETIC = """#include <cuda_fp16.h>
    #include <cuda_bf16.h>
    __global__ void k(const int64_t* in, int64_t* out) {
        __shared__ int tile[64];
        int t = threadIdx.x, i = blockIdx.x * 64 + t, small[5];
        int64_t a = in[2 * i], b = in[2 * i + 1] | 1;
        unsigned x = a, y = b;
        for (int j = 0; j < 5; ++j) small[j] = x >> j;
        tile[t] = x;
        __syncthreads();
        int64_t results[] = {
            a / b, a % b, x / y, x * y, __umulhi(x, y), __mulhi(x, y), __mul64hi(a, b), a >> (y & 63),
            int(x) >> 7 & 255, x << 5 | x >> 27, (short)x, (signed char)y, __popc(x), __clz(x), min(x, y),
            max(a, b), __byte_perm(x, y, 0x5140), int64_t(float(a / 4)), int64_t(double(x) / y),
            __half_as_short(__float2half(int(x) / 3e4f)), __bfloat16_as_short(__float2bfloat16(int(x))),
            __float_as_int(__half2float(__short_as_half(x & 0xbfff))), small[y % 5], tile[63 - t],
            __shfl_down_sync(~0u, x, 3), __shfl_xor_sync(~0u, a, 5), __shfl_up_sync(~0u, y, 1, 8),
            __ballot_sync(~0u, x & 4), __any_sync(~0u, x % 50 == 0)};
        for (int j = 0; j < 29; ++j) out[1 + 29 * i + j] = results[j];
        atomicAdd((unsigned long long*)out, x);
    }"""


def test_the_back_ends_agree_on_random_arithmetic(card):
    random = np.random.default_rng(8)
    operands = random.integers(-(2**63), 2**63, 1024) >> random.integers(0, 60, 1024)
    buffers = [Buffer("int64", 1024, operands), Buffer("int64", 1 + 29 * 512)]
    launch = Launch(Kernel(ARITHMETIC), 8, 64, buffers)
    on_cpu, as_ptx = (device.run(launch, where).outputs[1] for where in ("cpu", "cuda"))
    np.testing.assert_array_equal(as_ptx, on_cpu)

"""The CUDA back end's calls, seen by a stand-in driver. test_ptx.py has the results of kernels."""

import subprocess
import sys

import numpy as np
import pytest

from benchmarks import card as card_report
from tests.support import standin
from truesize.code import Kernel
from truesize.engine import device
from truesize.engine.cuda import jobs, wheels
from truesize.engine.worker.parent import Worker
from truesize.errors import CompileError, Crash, InputError, WorkbookError
from truesize.launch import Buffer, Each, Launch, cdiv
from workbook.display import magics

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="NVIDIA's packages exist only on Linux")

MIB = 2**20
# These do nothing, so the CPU back end leaves their buffers as the stand-in does.
IDLE = Kernel("__global__ void idle(void* data, int64_t n) {}")
PAIR = Kernel("__global__ void pair(float* a, float* b) {}")
MIXED = Kernel(
    "__global__ void mixed(float* a, int8_t b, const int* c, float d, int* e, short f, double g) {}"
)


def idle(buffer=None, **options):
    return Launch(IDLE, 1, 32, [buffer or Buffer("float32", 8), 0], **options)


def matrix(n):
    """An n x n matrix of which a 48 x 48 thumbnail and three whole rows are watched."""
    sample = np.linspace(0, n - 1, 48).astype("int64")
    rows = np.array([42949, 42950, n - 1])[:, None] * n + np.arange(n)
    watch = np.concatenate([(sample[:, None] * n + sample).ravel(), rows.ravel()])
    return Buffer("float32", n * n, fill=watch % 1009 + 1, watch=watch)


@pytest.fixture(scope="module")
def worker():
    worker = Worker(keep_warm=False)
    standin.record(worker, jobs.card_name)
    yield worker
    worker.stop()


@pytest.fixture
def execute(worker):
    def execute(launch, fold=True, **settings):
        done = standin.record(worker, jobs.execute, launch, not fold, **settings)
        assert done.unreleased == 0
        return done

    return execute


def reopen_card():
    from truesize.engine.cuda import card

    card.first.cache_clear()
    try:
        return jobs.card_name(), card.first().arch
    finally:
        card.first.cache_clear()


def test_no_driver_is_found_without_importing_nvidias_packages():
    script = """if True:
        import sys
        from truesize.engine.cuda import jobs
        jobs.DRIVER_LIBRARY = "libabsent.so.1"
        try:
            jobs.card_name()
        except jobs.WorkbookError as error:
            print(error, "cuda.bindings" in sys.modules)"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout == "no NVIDIA driver was found. False\n"


def test_other_systems_are_refused(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(WorkbookError, match="needs Linux"):
        jobs.card_name()


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"version": 12020}, "too old: it supports CUDA 12.2"),
        ({"fail": "cuInit", "status": 100}, "found no card"),
        ({"fail": "cuInit", "status": 803}, "SYSTEM_DRIVER_MISMATCH"),
        ({"fail": "cuDevicePrimaryCtxRetain", "status": 46}, "DEVICE_UNAVAILABLE"),
        ({"capability": 37}, "lacks compute capability 3.7"),
        ({"capability": 250}, "lacks compute capability 25.0"),
        ({"vmm": 0}, "no virtual memory management"),
        ({"fail": "cuMemSetAccess", "status": 801}, "cuMemSetAccess gave CUDA_ERROR_NOT_SUPPORTED"),
        ({"addresses": 2**35}, "failed a trial on a folded 40 GB buffer. The GPU refused 40 GB of address"),
        ({"memory": 50 * MIB}, "failed a trial on a folded 40 GB buffer. The GPU ran out of memory"),
        ({"fail": "cuLaunchKernel", "status": 801}, "cuLaunchKernel gave CUDA_ERROR_NOT_SUPPORTED"),
    ],
)
def test_an_unusable_card_gives_its_reason(worker, settings, reason):
    done = standin.record(worker, reopen_card, **settings)
    assert reason in str(done.error)
    assert str(done.error).startswith("the ")
    assert done.unreleased == 0


@pytest.mark.parametrize(("capability", "arch"), [(75, "sm_75"), (90, "sm_90"), (95, "sm_90")])
def test_the_card_decides_what_is_compiled(worker, capability, arch):
    done = standin.record(worker, reopen_card, capability=capability)
    assert done.result == ("stand-in for a card", arch)


def test_a_card_that_fails_its_trial_means_the_cpu():
    with standin.as_the_card(addresses=2**35):
        assert device.current_device().kind == "cpu"
        assert "refused 40 GB of address space" in device.current_device().reason
        assert device.run(idle()).where.startswith("CPU")


@pytest.mark.parametrize(
    ("major", "supported", "advice"),
    [(13, (12, 8), r"580 or newer, or use CUDA 12 .*cuda12"), (12, (12, 2), r"550 or newer\.$")],
)
def test_an_old_driver_gets_advice(monkeypatch, major, supported, advice):
    monkeypatch.setattr(wheels, "cuda_major", lambda: major)
    jobs._check_driver((13, 0))
    with pytest.raises(WorkbookError, match=advice):
        jobs._check_driver(supported)


def test_asking_for_cuda_without_a_usable_gpu_is_an_error(monkeypatch):
    with standin.as_the_card(version=11080), monkeypatch.context() as patched:
        patched.setenv("WORKBOOK_DEVICE", "cuda")
        with pytest.raises(WorkbookError, match="WORKBOOK_DEVICE is cuda, but the NVIDIA driver is too old"):
            device.run(idle())


def test_a_run_prints_and_a_fault_replaces_the_worker(capsys):
    stray = Kernel("__global__ void k(float* p) { p[-(1 << 28)] = 1; }")
    with standin.as_the_card(print="from the driver\n"):
        assert device.run(idle()).where == "GPU, stand-in for a card"
        assert capsys.readouterr().out == "from the driver\n"
        with pytest.raises(CompileError, match="cell, line 2"):
            device.compile_code(Kernel("__global__ void k() {\nnope; }", "cell"))
        with pytest.raises(Crash, match="ILLEGAL_ADDRESS: it touched memory outside its buffers"):
            device.run(Launch(stray, 1, 1, [Buffer("float32", 8)]))
        assert device.run(idle()).whole_grid  # in the old process the fault would stay


def test_what_only_clang_compiles_runs_on_the_cpu_and_says_so():
    namespace = {}
    text = "#include <torch/extension.h>\n__global__ void k(at::Half* p) { *p = float(*p) * 2; }"
    with standin.as_the_card():
        magics.kernel(namespace, "twice", text)
        launch = Launch(namespace["twice"], 1, 1, [Buffer("float16", 1, fill=3)])
        result = device.run(launch)
        with pytest.raises(CompileError):
            device.run(launch, "cuda")
    assert result.outputs[0].tolist() == [6]
    assert result.where.startswith("CPU, whole grid, since NVRTC refused the kernel (twice, line ")


def test_a_cell_that_needs_a_card_names_it():
    with standin.as_the_card():
        result = magics.isolated({}, "--needs cuda", "print(1)")
    assert result.where.startswith("GPU, stand-in for a card, with torch 2.")


def test_a_timing_has_real_memory_and_a_warm_up(execute):
    done = execute(idle(Buffer("float32", 2**24, watch=[0])), fold=False, milliseconds=250)
    assert done.peak_bytes == 64 * MIB and not done.calls("cuMemMap")
    assert len(done.calls("cuLaunchKernel")) == 2 and done.result.seconds == 0.25


def test_the_whole_grid_is_launched_with_the_arguments_bits(execute):
    buffer = Buffer("float32", 1000, "arange")
    args = [buffer, -2, buffer.at(40, "int32"), 1.5, None, 300, -2.0]
    done = execute(Launch(MIXED, (2**31 - 1, 3, 2), (8, 4, 2), args, blocks=[0]))
    [launched], [filled] = done.calls("cuLaunchKernel"), done.calls("cuMemcpyHtoD")
    assert (launched["grid"], launched["block"]) == ([2**31 - 1, 3, 2], [8, 4, 2])
    start = filled["start"]
    assert launched["args"] == [start, 0xFE, start + 40, 0x3FC00000, 0, 300, 0xC000000000000000]
    assert done.result.whole_grid


def test_each_launches_in_order_on_the_same_memory_between_two_events(execute):
    done = execute(Launch(IDLE, 1, 1, [Buffer("int8", 4), Each([5, 2**40, 7])]), milliseconds=250)
    addresses, values = zip(*(call["args"] for call in done.calls("cuLaunchKernel")), strict=True)
    assert (len(set(addresses)), values) == (1, (5, 2**40, 7))
    order = [entry["call"] for entry in done.log if entry["call"] in ("cuEventRecord", "cuLaunchKernel")]
    assert order == ["cuEventRecord", *["cuLaunchKernel"] * 3, "cuEventRecord"]
    assert done.result.seconds == 0.25


def test_an_unchecked_launch_is_refused_by_the_driver(execute):
    done = execute(Launch(IDLE, (1, 1, 65536), 1, [Buffer("int8", 2, fill=5), 0], check=False))
    assert done.calls("cuLaunchKernel")[0]["refused"]
    assert done.result.error == "CUDA_ERROR_INVALID_VALUE" and done.result.outputs[0].tolist() == [5, 5]


def test_a_sum_over_a_folded_buffer_is_true():
    kernel = Kernel("""__global__ void k(const uint8_t* x, int64_t n, int64_t* sum) {
        for (int64_t i = 0; i < n; i += 1000) *sum += x[i]; }""")
    data = Buffer("uint8", 10**9, fill=1, watch=[0])
    with standin.as_the_card():
        assert device.run(Launch(kernel, 1, 1, [data, 10**9, Buffer("int64", 1)]), "cuda").outputs[1] == 10**6


def test_a_kernel_may_have_no_parameters(execute):
    done = execute(Launch(Kernel("__global__ void k() {}"), 1, 1, []))
    assert [call["args"] for call in done.calls("cuLaunchKernel")] == [[]]


@pytest.mark.parametrize("fold", [True, False])
@pytest.mark.parametrize(
    "buffer",
    [
        Buffer("int32", 7, "arange"),
        Buffer("bool", 3, [True, False, True]),
        Buffer("bfloat16", 9, [[1.5, -2], [3, 4]], watch=[[8, 0], [3, 5]]),
        Buffer("int16", 9, [1, 2, 3], watch=[4, 2, 4]),
        Buffer("float64", 9, 2.5, watch=4),
        Buffer("float32", 0),
        Buffer("float64", (3, 5), 0.1),
        Buffer("int64", 2**28, -7, watch=[0, 2**27 + 1, 2**28 - 1]),
        Buffer("float32", 2**28, watch=[]),
        Buffer("int64", 2**30 + 1, "arange", watch=[2**30, 0, 2**18 - 1, 2**18, 2**29]),
        Buffer("int32", 2**24 + 5, "arange", watch=np.arange(2**20 + 9) + 77),
    ],
    ids=lambda buffer: f"{buffer.dtype}-{buffer.count}",
)
def test_watched_elements_come_back_as_on_the_cpu(execute, buffer, fold):
    [expected] = device.run(idle(buffer), "cpu").outputs
    [output] = execute(idle(buffer), fold).result.outputs
    assert type(output) is type(expected)
    np.testing.assert_array_equal(output, expected, strict=True)


@pytest.mark.parametrize(("n", "most_bytes", "most_mappings"), [(100_000, 256, 1000), (500_000, 512, 5000)])
def test_a_huge_matrix_is_folded(execute, n, most_bytes, most_mappings):
    buffer = matrix(n)
    done = execute(Launch(IDLE, cdiv(n * n, 256), 128, [buffer, n], blocks=[0]))
    np.testing.assert_array_equal(done.result.outputs[0], buffer.fill)
    assert done.peak_bytes < most_bytes * MIB
    assert len(done.calls("cuMemcpyHtoD")) == len(done.calls("cuMemcpyDtoH")) < 120

    mappings = done.calls("cuMemMap")
    assert len(mappings) < most_mappings
    starts, sizes, handles = (
        np.array([call[key] for call in mappings]) for key in ("start", "size", "handle")
    )
    assert (starts[1:] == (starts + sizes)[:-1]).all()
    address = done.calls("cuLaunchKernel")[0]["args"][0]
    assert starts[0] <= address
    assert starts[-1] + sizes[-1] == address + buffer.nbytes
    # No watched element shares its memory with another address.
    holders = np.unique(np.searchsorted(starts, address + 4 * buffer.watch, side="right") - 1)
    assert all((handles == handles[holder]).sum() == 1 for holder in holders)
    [reserved] = done.calls("cuMemAddressReserve")
    assert starts[0] - reserved["start"] >= 2**36
    assert reserved["start"] + reserved["size"] - (address + buffer.nbytes) >= 2**36


def test_buffers_share_no_sink(execute):
    done = execute(Launch(PAIR, 1, 1, [Buffer("float32", 2**28, watch=[0]) for _ in "ab"]))
    second = done.calls("cuMemAddressReserve")[1]["start"]
    handles = [{c["handle"] for c in done.calls("cuMemMap") if (c["start"] > second) == s} for s in (0, 1)]
    assert all(handles)
    assert handles[0].isdisjoint(handles[1])


def test_unfolded_memory_is_real(execute):
    launch = idle(matrix(100_000))
    assert standin.device_bytes(launch, fold=False) == 4 * 10**10
    assert "ran out of memory. Unfolded, this needs 40 GB" in str(execute(launch, fold=False).error)


def test_guards_shrink_when_address_space_is_short(execute):
    assert execute(idle(), addresses=2**30).calls("cuLaunchKernel")
    assert "refused 40 GB of address space" in str(execute(idle(matrix(100_000)), addresses=2**30).error)


def test_running_out_of_memory_says_what_to_do(execute):
    error = execute(idle(matrix(100_000)), memory=100 * MIB).error
    assert isinstance(error, InputError)
    assert "watch fewer" in str(error)


@pytest.mark.parametrize(
    ("function", "after"),
    [
        ("cuKernelGetFunction", 0),
        ("cuMemCreate", 2),
        ("cuMemMap", 5),
        ("cuMemSetAccess", 0),
        ("cuMemsetD8", 1),
        ("cuMemcpyHtoD", 1),
        ("cuEventCreate", 1),
        ("cuLaunchKernel", 1),
        ("cuEventRecord", 1),
        ("cuEventElapsedTime", 0),
        ("cuMemcpyDtoH", 1),
    ],
)
def test_a_failed_call_is_named_and_everything_is_freed(execute, function, after):
    launch = Launch(IDLE, 1, 1, [Buffer("float32", 2**28, 1, watch=[0, 2**27]), Each([1, 2])])
    error = execute(launch, fail=function, after=after, status=999).error
    assert type(error) is WorkbookError
    assert f"{function} gave CUDA_ERROR_UNKNOWN" in str(error)


def test_a_cubin_that_will_not_load_is_reported(execute):
    launch = Launch(Kernel("__global__ void unloadable() {}"), 1, 1, [])
    assert "driver refused this launch" in str(execute(launch, fail="cuLibraryLoadData", status=200).error)


def test_large_dynamic_shared_memory_is_claimed(execute):
    assert execute(idle(shared_bytes=60_000)).calls("cuLaunchKernel")[0]["shared"] == 60_000


@pytest.mark.parametrize(
    ("launch", "settings", "message"),
    [
        (idle(shared_bytes=60_000), {"static_shared": 8000}, "asks for 68000 bytes of shared memory"),
        (idle(), {"threads": 16}, "a block has 32 threads"),
        (idle(), {"width": 4}, "expects arguments of [4, 4] bytes, but these have [8, 8]"),
        (Launch(IDLE, 1, 1, [None]), {}, "takes 2 arguments, but got 1"),
        (Launch(IDLE, 1, 1, [Buffer("int8", 1), 2**63]), {}, "does not fit int64"),
        (idle(Buffer("int8", 4, fill=[1, 2])), {}, "fill has shape (2,)"),
    ],
)
def test_a_bad_launch_never_reaches_the_card(execute, launch, settings, message):
    done = execute(launch, **settings)
    assert message in str(done.error)
    assert not done.calls("cuLaunchKernel")


def misuse_driver():
    from cuda.bindings import driver

    from truesize.engine.cuda.memory import _on_the_card

    jobs.card_name()
    _, handle = driver.cuMemCreate(4 * MIB, _on_the_card(), 0)
    start = int(driver.cuMemAddressReserve(8 * MIB, 0, 0, 0)[1])
    access = driver.CUmemAccessDesc()
    access.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    access.flags = driver.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
    statuses = [
        driver.cuMemMap(start, 2 * MIB, 0, handle, 0),  # part of a handle
        driver.cuMemMap(start, 4 * MIB, 2 * MIB, handle, 0),  # an offset
        driver.cuMemMap(start + 4096, 4 * MIB, 0, handle, 0),  # misaligned
        driver.cuMemMap(start, 4 * MIB, 0, handle, 0),
        driver.cuMemsetD8(start, 0, 1),  # no access yet
        driver.cuMemUnmap(start, 2 * MIB),  # part of a mapping
        driver.cuMemSetAccess(start, 4 * MIB, [access], 1),
        driver.cuMemsetD8(start, 0, 1),
        driver.cuMemUnmap(start, 4 * MIB),  # the memset may still be queued
        driver.cuCtxSynchronize(),
        driver.cuMemUnmap(start, 4 * MIB),
        driver.cuMemRelease(handle),
        driver.cuMemAddressFree(start, 8 * MIB),
    ]
    return [int(status) for (status,) in statuses]


def test_the_stand_in_enforces_the_drivers_rules():
    with standin.as_the_card() as worker:
        assert worker.call(misuse_driver) == [1, 1, 1, 0, 1, 1, 0, 0, 1, 0, 0, 0, 0]


def test_the_report_names_the_card_and_what_failed(tmp_path, capsys):
    steps = {"Good": "-c print(42)", "Bad": "-c 1/0", "Slow": "-c print('MISSED')"}
    with standin.as_the_card(version=13010):
        assert card_report.main(tmp_path / "report.md", steps) == 1
    report = (tmp_path / "report.md").read_text()
    assert report.startswith("# The workbook on the stand-in for a card") and "supports CUDA 13.1" in report
    assert all(part in report for part in ("Good: passed", "42", "Bad: FAILED", "Slow: FAILED"))
    with standin.as_the_card(vmm=0):
        assert card_report.main(tmp_path / "none.md", steps) == 2
    assert "no card to test" in capsys.readouterr().err and not (tmp_path / "none.md").exists()

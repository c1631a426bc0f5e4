"""Nothing kills the notebook: each accident gets a message, and the next call works."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil
import pytest

import workbook as wb
from truesize.code import Kernel
from truesize.engine import cache, device
from truesize.engine.cpu import backend, memory, runner, zig
from truesize.engine.isolated import run_isolated
from truesize.engine.worker import parent
from truesize.engine.worker.parent import Worker
from truesize.errors import Interrupted

pytestmark = pytest.mark.usefixtures("on_cpu")

RUN = """
import workbook as wb
from truesize.code import Kernel
kernel = Kernel("__global__ void k(int64_t* x, int64_t at) { x[at] = 7; }")
def run(n):
    args = [wb.Buffer("int64", n, watch=[n - 1]), n - 1]
    return wb.run(wb.Launch(kernel, 1, 1, args, blocks=0)).outputs[0][0]
"""


def run(body, grid=1):
    kernel = Kernel(f"__global__ void k(volatile int* x) {{ {body} }}")
    return wb.run(wb.Launch(kernel, grid, 4, [wb.Buffer("int32", 4)])).outputs[0].tolist()


def assert_next_call_works():
    assert run("x[threadIdx.x] = threadIdx.x;") == [0, 1, 2, 3]


def python(script, before="", **environment):
    command = ["/bin/sh", "-c", f'{before} exec "$@"', "sh", sys.executable, "-c", script]
    return subprocess.Popen(command, env={**os.environ, **environment}, stdout=subprocess.PIPE, text=True)


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.parametrize(
    ("body", "told"),
    [
        (
            "x[blockIdx.x * 4 + threadIdx.x] = 1;",
            r"(?s)SIGSEGV.*outside its buffers.*block \(1, 0, 0\), thread \(0",
        ),
        ("x[-2147483647] = 1;", "outside its buffers"),
        ("abort();", "SIGABRT"),
        ("assert(threadIdx.x < 2);", r"(?s)SIGABRT.*threadIdx.x < 2"),
        ("exit(3);", "exit code 3"),
        ("while (x[0] == 0) {}", "endless loop"),
        ("for (;;) {}", "endless loop"),
        ("while (threadIdx.x < 4) {}", "endless loop"),
        ('for (;;) printf("%999d", 1);', "endless loop"),
    ],
)
def test_accidents(body, told, monkeypatch):
    monkeypatch.setattr(parent, "CPU_SECONDS", 0.5)
    with pytest.raises(wb.Crash, match=told):
        run(body, grid=2)
    monkeypatch.undo()
    assert_next_call_works()


@pytest.mark.parametrize("before", ["", "__syncthreads();"])
def test_a_crash_names_the_thread_at_fault(before):
    kernel = Kernel(f"__global__ void k(float* x) {{ {before} x[threadIdx.y * 32 + threadIdx.x] = 0; }}")
    with pytest.raises(wb.Crash, match=r"thread \(12, 1, 0\)"):
        wb.run(wb.Launch(kernel, 1, (32, 4), [wb.Buffer("float32", 44)]))


def test_a_block_that_fills_memory_is_stopped(monkeypatch):
    monkeypatch.setattr(backend, "MEMORY_BYTES", 2**28)
    kernel = Kernel("__global__ void k(char* x) { for (int64_t i = 0; i < 1ll << 33; i += 4096) x[i] = 1; }")
    with pytest.raises(wb.Crash, match="of memory"):
        wb.run(wb.Launch(kernel, 2, 1, [wb.Buffer("uint8", 2**33, watch=[])], blocks=0))
    assert_next_call_works()


def test_a_whole_grid_that_leaks_is_stopped(monkeypatch):
    monkeypatch.setattr(backend, "MEMORY_BYTES", 2**28)
    with pytest.raises(wb.Crash, match="of memory"):
        run('volatile int* p = (int*)malloc(4000); *p = 1; if (*x) printf("%p", p);', grid=250_000)
    assert_next_call_works()


@pytest.mark.parametrize(("grid", "block"), [(8, 1), (1, 8)])
def test_slow_work_that_makes_progress_is_not_endless(grid, block):
    kernel = Kernel("""__global__ void k(int* x) {
        for (int64_t end = wb::nanoseconds_worked() + 100000000; wb::nanoseconds_worked() < end;) {}
        atomicAdd(x, 1);
    }""")
    launch = wb.Launch(kernel, grid, block, [wb.Buffer("int32", 1)], timeout=0.6)
    assert backend.Cpu(device.cpu_worker, cores=1).run(launch).outputs[0][0] == 8


def test_each_thread_gets_the_output_of_its_own_job():
    worker = device.cpu_worker
    worker.call(print, "mine")
    other = threading.Thread(target=worker.call, args=[print, "another's"])
    other.start(), other.join()
    assert worker.output == "mine\n"
    worker.call(print, "again")
    assert worker.output == "again\n"


@pytest.fixture
def interruptible():
    # A process started in the background ignores SIGINT. A Jupyter kernel sets this handler too.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


def test_an_interrupt_ends_the_compiler(interruptible):
    compilers = []

    def interrupt_zig():
        def found():
            with suppress(psutil.Error):
                compilers.extend(p for p in psutil.Process().children() if p.name() == "zig")
            return compilers

        wait_for(found)
        time.sleep(0.1)
        os.kill(os.getpid(), signal.SIGINT)

    slow = "constexpr int f(int n) { return n < 2 ? n : f(n - 1) + f(n - 2); }\n"
    slow += "".join(f"static_assert(f(22) != -{i});\n" for i in range(9000))
    threading.Thread(target=interrupt_zig).start()
    with pytest.raises(Interrupted, match="compiler was stopped"):
        device.compile_code(Kernel(slow))
    assert all(map(is_gone, compilers))


def test_an_interrupt_in_an_isolated_cell_is_no_result(interruptible):
    with pytest.raises(Interrupted):
        run_isolated("import os, time; os.kill(os.getppid(), 2); time.sleep(60)", {})


def test_an_interrupt(monkeypatch, interruptible):
    def interrupt_soon(*args):
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        return wait(*args)

    assert_next_call_works()
    wait = Worker._wait
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt, match="worker was stopped"):
        patched.setattr(Worker, "_wait", interrupt_soon)
        run("while (x[0] == 0) {}")
    assert_next_call_works()


def test_a_killed_worker_is_replaced_without_a_word():
    for _ in range(5):
        os.kill(device.cpu_worker.call(os.getpid), signal.SIGKILL)
        assert_next_call_works()


def test_no_worker_outlives_a_killed_notebook():
    # The job holds Python's lock and never returns, so the worker cannot notice anything by itself.
    script = """
from truesize.engine.worker.parent import Worker
busy, idle = Worker(), Worker()
idle.call(int), busy.call(int)
print(flush=True)
busy.call(exec, "import itertools; sum(itertools.repeat(0))", cpu_seconds=300)
"""
    with python(script) as notebook:
        notebook.stdout.readline()
        children = psutil.Process(notebook.pid).children(recursive=True)
        wait_for(lambda: any(child.cpu_times().user > 0.5 for child in children))
        notebook.kill()
    assert len(children) == 4
    wait_for(lambda: all(map(is_gone, children)))


@pytest.mark.slow
def test_many_processes_share_a_cold_cache(tmp_path):
    notebooks = [python(RUN + "print(run(9))", WORKBOOK_CACHE=str(tmp_path)) for _ in range(8)]
    assert [notebook.communicate()[0] for notebook in notebooks] == ["7\n"] * 8
    assert len(entries_of(tmp_path)) == 3  # our headers, what the hooks call, and the kernel


def entries_of(folder):
    return [path for path in folder.iterdir() if path.name != ".trimmed"]


def test_a_full_cache_loses_its_least_recently_used_entries_and_nothing_else(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBOOK_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "BYTES_LIMIT", 3500)
    monkeypatch.setattr(cache, "SECONDS_BETWEEN_TRIMS", 0)
    (tmp_path / "thesis.tex").write_bytes(bytes(9000))
    built = []
    for key in "abcadeacb":
        cache.cached(key, lambda key=key: built.append(key) or bytes(1000))
        time.sleep(0.02)  # a file's time has coarse steps
    assert "".join(built) == "abcdecb"
    assert len(entries_of(tmp_path)) == 3 + 1 and (tmp_path / "thesis.tex").exists()


def test_our_headers_are_parsed_once_and_a_syntax_check_is_one_step(monkeypatch):
    def kernel():
        return Kernel(f"__global__ void k(int* x) {{ *x = 1; }}  // {os.urandom(8).hex()}")

    device.compile_code(kernel())
    commands, run_zig = [], zig.run
    monkeypatch.setattr(
        zig, "run", lambda command, files: commands.append(command) or run_zig(command, files)
    )
    device.compile_code(kernel())
    assert ["-include-pch" in command for command in commands] == [True]


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + b"?"])
def test_a_damaged_cache_file_is_built_again(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("WORKBOOK_CACHE", str(tmp_path))
    assert cache.cached("key", lambda: b"first") == cache.cached("key", lambda: b"other") == b"first"
    [entry] = entries_of(tmp_path)
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.cached("key", lambda: b"again") == cache.cached("key", lambda: b"other") == b"again"


@pytest.mark.parametrize("variable", ["HOME", "WORKBOOK_CACHE"])
def test_nowhere_to_write(tmp_path, variable):
    blocked = tmp_path / "a file, so not even root can make a folder in it"
    blocked.touch()
    places = {"WORKBOOK_CACHE": "", "XDG_CACHE_HOME": "", variable: str(blocked)}
    script = (
        RUN + "from workbook.display.picture import Picture; Picture('a', True, 'b').png(); print(run(9))"
    )
    assert python(script, **places).communicate()[0] == "7\n"


@pytest.mark.skipif(sys.platform != "linux", reason="macOS does not enforce this limit")
def test_an_address_limit_is_named():
    script = RUN + "try: run(5 * 10**9)\nexcept wb.WorkbookError as error: print(error)\nprint(run(9))"
    told, result = python(script, "ulimit -v 8000000;").communicate()[0].splitlines()
    assert "needs 40 GB" in told and "`ulimit -v` allows 8.19 GB" in told
    assert result == "7"


def test_guards_shrink_to_fit_a_small_address_space(monkeypatch):
    """Some arm64 systems have 39 bits of it, which five buffers would fill with their guards alone."""
    reserved = {}
    map_pages, unmap = memory.libc.mmap, memory.libc.munmap

    def map_within_39_bits(address, size, *rest):
        if not address and sum(reserved.values()) + size > 2**39:
            return -1
        start = map_pages(address, size, *rest)
        return start if address else reserved.setdefault(start, size) and start

    monkeypatch.setattr(memory.libc, "mmap", map_within_39_bits)
    monkeypatch.setattr(memory.libc, "munmap", lambda start, size: unmap(start, reserved.pop(start)))
    monkeypatch.setattr(runner.child, "report_progress", lambda *_: None)
    kernel = Kernel("__global__ void k(int* a, int* b, int* c, int* d, int* e) { *e = 7; }")
    launch = wb.Launch(kernel, 1, 1, [wb.Buffer("int32", 10**10, watch=[0]) for _ in range(5)], blocks=[0])
    assert runner.execute(backend.compiler.build_kernel(kernel, None), launch, cores=1).outputs[4] == [7]
    assert not reserved


def test_native_windows_is_told_to_use_wsl2():
    script = """
import sys, workbook as wb
sys.platform, sys.modules["resource"] = "win32", None
try: import truesize.engine.device
except wb.WorkbookError as error: print(error)"""
    assert "Use WSL2" in python(script).communicate()[0]

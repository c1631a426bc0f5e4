import gc
import itertools
import sys
import threading

import psutil
import pytest

import workbook as wb
from tests.support.cells import Notebook
from truesize.engine.device import Device
from truesize.errors import CompileError, InputError
from workbook import needs
from workbook.display import explorer, magics
from workbook.display.explorer import Explorer
from workbook.display.picture import Picture
from workbook.display.size import Size

pytestmark = pytest.mark.usefixtures("on_cpu")
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def triu():
    return Notebook("01", "imports", "faulty", "launch").run("explore")


def echo(size):
    return Explorer(lambda n: Picture(str(n), None, "nowhere"), size, still=(1,))


def test_one_step_crosses_the_boundary(triu):
    before = triu.image.value
    assert repr(triu.picture) == "✓ n = 65536 is right in every element sampled"
    triu.controls[0].slider.index += 1
    assert repr(triu.picture) == "✗ n = 65537 is wrong from row 65534, column 4"
    assert triu.image.value != before and triu.controls[0].box.value == "65,537"
    triu.controls[0].buttons[-1].click()
    assert repr(triu.picture) == "✗ n = 100000 is wrong from row 42950, column 0"


def test_every_stop_draws(triu):
    for index, (_, n) in enumerate(triu.controls[0].slider.options):
        triu.controls[0].slider.index = index
        assert (triu.problem.value, triu.picture.right) == ("", n <= 65536)


def test_a_typed_size_is_kept_exactly():
    shown = echo(Size("n", [2**63]))
    [control] = shown.controls
    control.box.value = "2^64-1"
    assert (shown.picture.verdict, control.slider.value) == (str(2**64 - 1), 2**63 + 1)
    control.slider.index -= 1
    assert shown.picture.verdict == str(2**63)


@pytest.mark.parametrize(
    ("text", "told"), [("lots", "Cannot read"), ("-1", "goes from 1"), ("2^40", "limit")]
)
def test_other_text_gets_a_message_and_stays_in_the_box(triu, text, told):
    [control] = triu.controls
    control.box.value = text
    assert told in control.message.value and control.box.value == text and control.value == 65536
    control.box.value = "1e3"
    assert control.message.value == "" and "n = 1000 " in triu.picture.verdict


def test_the_whole_grid_runs_on_request(triu):
    triu.controls[0].box.value = "3000"
    assert triu.picture.where.endswith("blocks") and triu.whole_grid.layout.display is None
    triu.whole_grid.click()
    triu.background.join()
    assert (triu.picture.where, triu.picture.right) == ("CPU, whole grid", True)
    assert triu.stop.layout.display == "none"


def test_colab_gets_the_whole_grid_from_the_callbacks_own_thread(triu, monkeypatch):
    monkeypatch.setitem(sys.modules, "google.colab", None)
    triu.controls[0].box.value = "3000"
    triu.whole_grid.click()
    assert triu.background is None and triu.picture.where == "CPU, whole grid"


@pytest.mark.parametrize("how", ["stop", "move on"])
def test_the_whole_grid_can_be_stopped(triu, how):
    children, started = len(psutil.Process().children()), threading.Event()
    triu.controls[0].box.value = "2e5"
    triu.progress.observe(lambda change: change.new > 0 and started.set(), "value")
    triu.whole_grid.click()
    assert started.wait(60) and triu.stop.layout.display is None
    if how == "stop":
        triu.stop.click()
    else:
        triu.controls[0].box.value = "5000"
    triu.background.join()
    assert triu.picture.where.endswith("blocks") and not triu.whole_grid.disabled
    assert ("Stopped" in triu.problem.value) == (how == "stop")
    assert len(psutil.Process().children()) == children


def test_only_the_size_at_rest_goes_to_the_gpu(monkeypatch):
    """This checks which runs are asked for. Nothing here stands in for a GPU's result."""
    asked, run = [], wb.run
    launch = Notebook("01", "imports", "faulty", "launch")

    def draw(n):
        run(launch["launch"](launch["faulty"], (n, n), 0, 0))
        return Picture(str(n), None, "")

    def note_unless_on_cpu(job, device=None, progress=None):
        asked.extend([] if device == "cpu" else [job.args[1]])
        return run(job, "cpu")

    monkeypatch.setattr(explorer, "REST_SECONDS", 2)
    monkeypatch.setattr(explorer.truesize, "run", note_unless_on_cpu)
    monkeypatch.setattr(explorer.truesize, "current_device", lambda: Device("cuda", "no card", "a test"))
    shown = Explorer(draw, Size("n", [5]), still=(1,))
    asked.clear()
    shown.controls[0].set(700)
    shown.controls[0].set(800)
    shown.background.join()
    assert asked == [800] and shown.whole_grid.layout.display == "none"
    shown.controls[0].set(740_000)
    shown.background.join()
    assert asked == [800] and shown.whole_grid.layout.display is None
    shown.whole_grid.click()
    shown.background.join()
    assert asked == [800, 740_000]


def test_a_failing_run_is_shown_in_place_of_its_picture():
    def draw(n):
        if n == 5:
            raise CompileError(MARKUP)
        return Picture(MARKUP + " $x^$", None, MARKUP)

    shown = Explorer(draw, Size(MARKUP, [5]), still=(1,))
    shown.controls[0].box.value = MARKUP
    pages = [shown._spoken.value, shown.controls[0].message.value]
    shown.controls[0].set(5)
    assert shown.image.layout.visibility == "hidden"
    pages += [shown.problem.value, wb.show(MARKUP, MARKUP)._repr_html_()]
    assert all("&lt;img" in page and "<img" not in page for page in pages)
    shown.controls[0].set(6)
    assert (shown.image.layout.visibility, shown.problem.value) == ("visible", "")


@pytest.mark.slow
def test_a_thousand_moves_leak_nothing(triu):
    def usage():
        gc.collect()
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        return len(family), sum(p.num_fds() for p in family), sum(p.memory_info().rss for p in family)

    slider = triu.controls[0].slider
    indices = itertools.cycle(range(len(slider.options)))
    for index in itertools.islice(indices, 100):
        slider.index = index
    *counts, memory = usage()
    for index in itertools.islice(indices, 1000):
        slider.index = index
    *counts_after, memory_after = usage()
    assert counts_after == counts and memory_after - memory < 20 * 2**20


@pytest.mark.parametrize("magic", [magics.kernel, magics.cpp])
def test_a_compile_error_gives_the_line_in_the_cell(magic):
    namespace = {}
    magic(namespace, " mine ", "void f() {}\n")
    assert "mine" in namespace
    with pytest.raises(CompileError, match="mine, line 3: error: expected ';'"):
        magic(namespace, "mine", "void f() {\n  int x = 1\n}\n")
    assert "int x = 1" in namespace["mine"].source  # the version before must not run in its place
    for line in ("", "two names", "class"):
        with pytest.raises(InputError, match="one name"):
            magic(namespace, line, "")


def test_an_isolated_cell_really_dies():
    namespace = {"size": 21}
    magics.cpp(
        namespace, "model", 'int f(int x) { if (x < 0) { puts("bye"); fflush(0); abort(); } return 2 * x; }'
    )
    assert magics.isolated(namespace, "", "model.f(size)").verdict == "42"
    dead = magics.isolated(namespace, "", "try:\n    model.f(-1)\nexcept BaseException:\n    print('caught')")
    assert dead.verdict.startswith("bye\n✗ The process died of SIGABRT") and "caught" not in dead.verdict
    assert (
        magics.isolated(namespace, "", "x = 1\nx / 0").verdict
        == "ZeroDivisionError on line 3: division by zero"
    )


def test_a_missing_need_is_a_note_unless_it_is_required(monkeypatch):
    assert (
        magics.isolated({}, "--needs cuda", "print('ran')").verdict
        == "Skipped: this cell needs an NVIDIA GPU."
    )
    monkeypatch.setenv("WORKBOOK_REQUIRE", "tvm, cuda")
    with pytest.raises(wb.WorkbookError, match="lacks an NVIDIA GPU"):
        needs.missing_for(["needs-cuda"])


def test_the_public_names_are_these():
    assert all(getattr(wb, name) for name in wb.__all__)
    assert set(wb.__all__) >= {
        *("Buffer", "Each", "Launch", "cdiv", "run", "trace", "check_kernel", "diff", "show"),
        *("WorkbookError", "Crash"),
    }

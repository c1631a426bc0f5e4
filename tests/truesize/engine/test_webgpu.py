"""WGSL on a real adapter: its results, its refusals, and what is left after an accident."""

import numpy as np
import pytest

from truesize import Crash, InputError, Shader, webgpu_adapter
from truesize.engine import webgpu
from truesize.errors import CompileError
from workbook import needs

SCALE = Shader("""@group(0) @binding(0) var<storage, read_write> x: array<u32>;
@group(0) @binding(1) var<uniform> by: u32;
@compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) { x[id.x] *= by; }""")


@pytest.fixture
def adapter():
    if reason := needs.missing("webgpu"):
        pytest.skip(reason)


def assert_works():
    assert SCALE.run(2, np.array([1, 2], "uint32"), 3).outputs[0].tolist() == [3, 6]


def lose_the_device():
    webgpu._device().destroy()


def test_products_wrap_as_numpy_s_do(adapter):
    rng = np.random.default_rng(0)
    for by in (0, 2**32 - 1, *rng.integers(2**32, size=3)):
        x = rng.integers(2**32, size=(7, 9), dtype="uint32").T
        before = x.copy()
        run = SCALE.run(x.size, x, by)
        assert np.array_equal(run.outputs[0], before * np.uint32(by)) and np.array_equal(x, before)
    assert run.where == webgpu_adapter() and run.whole_grid
    assert "llvmpipe" not in run.where or run.where.startswith("CPU")


@pytest.mark.parametrize("value", [-1, 2**32, 1.5, [1], np.zeros(0, "uint32"), np.zeros(4, "int8")])
def test_an_argument_that_cannot_be_bound(value):
    with pytest.raises(InputError, match="Binding 1 takes"):
        SCALE.run(1, np.zeros(1, "uint32"), value)


@pytest.mark.parametrize("workgroups", [-1, 2**32 + 1, 1.0, (), (1, 1, 1, 1)])
def test_a_count_that_cannot_be_dispatched(workgroups):
    with pytest.raises(InputError, match="1 to 3 counts"):
        SCALE.run(workgroups, np.zeros(1, "uint32"), 1)


def test_refusals_say_why_and_spoil_nothing(adapter):
    with pytest.raises(CompileError, match="wgsl:3"):
        SCALE.edit("*= by", "*= missing").compile()
    with pytest.raises(InputError, match="65535"):
        SCALE.run((1, 65536), np.zeros(1, "uint32"), 1)
    with pytest.raises(InputError, match="binding: 1"):
        SCALE.run(1, np.zeros(1, "uint32"))
    assert_works()


def test_a_loop_runs_to_its_end_or_is_doubted(adapter):
    counting = SCALE.edit("x[id.x] *= by;", "for (var i = 1u; i <= by; i++) { x[0] = i; }")
    run = counting.run(1, np.zeros(1, "uint32"), 100_000)
    assert run.outputs[0][0] == 100_000 or (run.doubt and run.doubt in run.where)
    assert not SCALE.edit("*= by;", "*= by; // for a while\n").run(1, np.zeros(1, "uint32"), 1).doubt


def test_a_lost_device_is_replaced(adapter):
    webgpu.worker.call(lose_the_device)
    with pytest.raises(Crash):
        assert_works()
    assert_works()


def test_a_run_that_does_not_end_is_stopped(adapter, monkeypatch):
    if not webgpu_adapter().startswith("CPU"):
        pytest.skip("it would freeze the screen of a real GPU")
    assert_works()
    with monkeypatch.context() as patch, pytest.raises(Crash, match=r"Stopped after 0\.3 s"):
        patch.setattr(webgpu, "SECONDS_LIMIT", 0.3)
        SCALE.run((65535, 65535), np.zeros(65535, "uint32"), 1)
    assert_works()

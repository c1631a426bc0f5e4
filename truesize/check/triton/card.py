"""Make torch and Triton believe in an H100, for the life of this process. So it is always a worker."""

import contextlib
import functools
import gc
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import triton

from truesize.check.triton import launches, lowering, modes, shapes

NAME = "NVIDIA H100 80GB HBM3"
MULTIPROCESSORS = 132
MEMORY_BYTES = 80 * 2**30
SHARED_BYTES = 232448
PROPERTIES = SimpleNamespace(
    name=NAME,
    major=9,
    minor=0,
    multi_processor_count=MULTIPROCESSORS,
    total_memory=MEMORY_BYTES,
    warp_size=32,
    max_threads_per_block=1024,
    max_threads_per_multi_processor=2048,
    shared_memory_per_block=49152,
    shared_memory_per_block_optin=SHARED_BYTES,
    shared_memory_per_multiprocessor=SHARED_BYTES + 1024,
    regs_per_multiprocessor=65536,
    L2_cache_size=50 * 2**20,
    gcnArchName=NAME,
    is_integrated=0,
)
TRITONS_PROPERTIES = {
    "max_shared_mem": SHARED_BYTES,
    "multiprocessor_count": MULTIPROCESSORS,
    "max_num_regs": 65536,
    "warpSize": 32,
    "sm_clock_rate": 1_980_000,
    "mem_clock_rate": 2_619_000,
    "mem_bus_width": 5120,
}

backward_passes = 0


class Idle(contextlib.nullcontext[None]):
    """A stream, an event or a choice of device, with nothing to wait for."""

    cuda_stream = 0
    device = modes.CUDA

    def __init__(self, *_: Any, **__: Any) -> None:
        super().__init__()

    def synchronize(self, *_: Any) -> None:
        pass

    record = wait = wait_stream = wait_event = record_event = synchronize

    def elapsed_time(self, _: Any) -> float:
        return 1.0


ANSWERS = {
    "is_available": True,
    "is_bf16_supported": True,
    "is_current_stream_capturing": False,
    "device_count": 1,
    "current_device": 0,
    "get_device_capability": (9, 0),
    "get_device_name": NAME,
    "get_device_properties": PROPERTIES,
    "mem_get_info": (MEMORY_BYTES, MEMORY_BYTES),
    "get_rng_state": None,
    "current_stream": Idle(),
    "default_stream": Idle(),
    **dict.fromkeys(["memory_allocated", "max_memory_allocated", "memory_reserved"], 0),
    **dict.fromkeys(["init", "set_device", "set_stream", "set_rng_state", "synchronize", "empty_cache"]),
    "reset_peak_memory_stats": None,
}


@functools.cache
def install() -> None:
    """Before the user's code is imported, since libraries look for a GPU as they load."""
    _install_in_torch()
    _install_in_triton()
    os.environ["PATH"] = os.environ.get("PATH", os.defpath) + os.pathsep + str(Path(__file__).parent / "bin")
    warnings.simplefilter("ignore")
    np.seterr(all="ignore")
    gc.freeze()  # torch's million objects are here to stay


def _install_in_torch() -> None:
    for name, answer in ANSWERS.items():
        setattr(torch.cuda, name, _always(answer))
    for name in ("device", "device_of", "_DeviceGuard", "stream", "Stream", "Event"):
        setattr(torch.cuda, name, type(name, (Idle,), {}))
    for name in ("range_push", "range_pop", "mark"):
        setattr(torch.cuda.nvtx, name, _always(None))
    torch.cuda.default_generators = (SimpleNamespace(**_generator()),)
    torch.accelerator.current_accelerator = _always(torch.device("cuda"))
    torch.accelerator.current_device_index = _always(0)
    torch.accelerator.synchronize = _always(None)
    torch.version.cuda = "12.8"
    torch.set_default_device = torch.testing.assert_close = _always(None)
    # Compiled code would launch its kernels unseen, and importing the compiler takes seconds.
    torch.compile = torch._disable_dynamo = torch.compiler.disable = torch.compiler.allow_in_graph = (
        _unchanged
    )
    torch.library.wrap_triton = _unchanged
    torch.Generator = _cpu_generator(torch.Generator)
    torch.set_num_threads(1)
    shapes.prefer_compiled_rules()

    run_backward = torch.autograd._engine_run_backward

    def run_backward_on_the_gpu(*args: Any, **kwargs: Any) -> Any:
        """A function mode is off inside `backward()`, which is one of the functions that it handles."""
        global backward_passes
        backward_passes += 1
        with modes.OnTheGpu():
            return run_backward(*args, **kwargs)

    torch.autograd._engine_run_backward = run_backward_on_the_gpu


def _install_in_triton() -> None:
    def benchmark(function: Callable[[], Any], *_: Any, quantiles: Any = None, **__: Any) -> Any:
        function()
        return [1.0] * len(quantiles) if quantiles else 1.0

    driver = SimpleNamespace(
        get_current_target=_always(lowering.TARGET),
        get_current_device=_always(0),
        get_current_stream=_always(0),
        get_device_capability=_always((9, 0)),
        get_active_torch_device=_always(modes.CUDA),
        get_device_interface=_always(torch.cuda),
        get_benchmarker=_always(benchmark),
        utils=SimpleNamespace(get_device_properties=_always(TRITONS_PROPERTIES)),
    )
    triton.runtime.driver.set_active(driver)
    triton.testing.do_bench = triton.testing.do_bench_cudagraph = benchmark
    triton.testing.nvsmi = lambda clocks: [TRITONS_PROPERTIES["sm_clock_rate"] // 1000] * len(clocks)
    triton.knobs.runtime.interpret = False  # whatever the user's file puts in the environment
    triton.runtime.JITFunction.run = launches.launch
    triton.runtime.Autotuner.run = launches.tune
    triton.runtime.Autotuner.__init_subclass__ = classmethod(_replace_own_tuning)


def _replace_own_tuning(tuner: Any, **_: Any) -> None:
    """A library's own tuner would time each configuration here, and might save those times for good."""
    run = getattr(vars(tuner).get("run"), "__code__", None)
    if run and "super" not in run.co_names:
        tuner.run = launches.tune


def _generator() -> dict[str, Any]:
    """Kernels that draw random numbers read a seed and an offset from its state."""
    return {
        "get_state": lambda: torch.zeros(16, dtype=torch.uint8),
        "initial_seed": _always(0),
        "get_offset": _always(0),
        **dict.fromkeys(["set_state", "set_offset", "manual_seed"], _always(None)),
    }


def _cpu_generator(original: Any) -> type:
    class AnyDevice(type(original)):  # type: ignore[misc]
        def __call__(cls, device: Any = None) -> Any:
            return original()

        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, original)

    return AnyDevice("Generator", (original,), {})


def _always(answer: Any) -> Callable[..., Any]:
    return lambda *_, **__: answer


def _unchanged(function: Any = None, *_: Any, **__: Any) -> Any:
    """For a decorator that may also be called with options first."""
    return _unchanged if function is None else function

"""Run WGSL on any GPU, through wgpu. Only a worker loads the driver, so a hang or a crash ends there."""

import contextlib
import functools
import re
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from truesize.code import Code
from truesize.engine.worker.parent import Worker
from truesize.errors import CompileError, Crash, InputError, WorkbookError
from truesize.launch import Run

SECONDS_LIMIT = 30.0  # by the clock, since waiting for a GPU takes no processor time
OPTIONAL_FEATURES = {"shader-int64", "subgroup"}
LIMITS = {"max-compute-workgroups-per-dimension": 65_535}  # the standard's, even if the adapter allows more
SHORT_LOOPS = "this driver silently ends a thread's loops after 65,535 turns"
# Of an error's text: the calls that led to it, and a function's overloads for vectors.
CLUTTER = re.compile(r"\A\s*Validation Error\s+Caused by:\s+(In .*\s+)*(Shader '' )?|\n.*allowed type: vec.*")

worker = Worker(keep_warm=False)


class Shader(Code):
    """WGSL with one compute entry point."""

    def compile(self) -> None:
        _in_worker(_compile, self.source)

    def run(self, workgroups: int | tuple[int, ...], *args: np.ndarray | int) -> Run:
        """Run every workgroup. Argument i is @binding(i): an array as storage, a number as a uniform u32."""
        grid = workgroups if isinstance(workgroups, tuple) else (workgroups,)
        if not 1 <= len(grid) <= 3 or not all(map(_is_u32, grid)):
            raise InputError(f"The workgroups are 1 to 3 counts below 2**32, not {workgroups!r:.60}.")
        for binding, arg in enumerate(args):
            is_array = isinstance(arg, np.ndarray) and arg.dtype.kind in "iuf" and arg.itemsize in (4, 8)
            if not (np.size(arg) if is_array else _is_u32(arg)):
                wanted = "a NumPy array with some 32-bit or 64-bit numbers, or a whole number that fits a u32"
                raise InputError(f"Binding {binding} takes {wanted}, not {arg!r:.60}.")
        run = _in_worker(_dispatch, self.source, tuple(map(int, grid)), args)
        if "llvmpipe" in run.where and self.words() & {"for", "while", "loop"}:
            return replace(run, where=f"{run.where}; {SHORT_LOOPS}", doubt=SHORT_LOOPS)
        return run

    def words(self) -> set[str]:
        """The names and keywords outside comments."""
        return set(re.findall(r"\w+", re.sub(r"//.*|/\*[\s\S]*?\*/", " ", self.source)))


@functools.cache
def webgpu_adapter() -> str | None:
    """Where shaders run, in words. None if wgpu is not installed, or finds no adapter that works."""
    try:
        return _in_worker(_adapter_name)
    except WorkbookError:
        return None


def _is_u32(value: Any) -> bool:
    return isinstance(value, int | np.integer) and 0 <= int(value) < 2**32


def _in_worker(job: Any, *args: Any) -> Any:
    deadline = time.monotonic() + SECONDS_LIMIT

    def stop_if_late(_: float) -> None:
        if time.monotonic() > deadline:
            raise Crash(f"Stopped after {SECONDS_LIMIT:g} s. Is there an endless loop?")

    return worker.call(job, *args, progress=stop_if_late, cpu_seconds=SECONDS_LIMIT)


# The rest runs in the worker.


@functools.cache
def _device() -> Any:
    try:
        import wgpu

        adapter = wgpu.gpu.request_adapter_sync(power_preference="high-performance")
        features = sorted(OPTIONAL_FEATURES & adapter.features)
        return adapter.request_device_sync(required_features=features, required_limits=LIMITS)
    except Exception as error:
        raise WorkbookError(f"There is no WebGPU adapter: {error}") from None


def _adapter_name() -> str:
    info = _device().adapter.info
    kind = "CPU, the software driver" if info["adapter_type"] == "CPU" else "GPU,"
    return f"{kind} {info['device']}, through WebGPU and {info['backend_type']}"


@contextlib.contextmanager
def _refusals_as(kind: type[WorkbookError]) -> Iterator[Any]:
    """Gives the device. Any failure but a refusal is a Crash, after which a new worker opens a new device."""
    device = _device()
    import wgpu

    try:
        yield device
    except (wgpu.GPUError, RuntimeError) as error:
        message = CLUTTER.sub("", str(error)).strip()
        if isinstance(error, wgpu.GPUValidationError) and not re.search(r"(?i)device.* is lost", message):
            raise kind(message) from None
        raise Crash(f"The device failed: {message}") from None


def _module(source: str) -> Any:
    with _refusals_as(CompileError) as device:
        return device.create_shader_module(code=source)


def _compile(source: str) -> None:
    _module(source)  # which cannot be sent back


def _dispatch(source: str, grid: tuple[int, ...], args: tuple[Any, ...]) -> Run:
    module = _module(source)
    with _refusals_as(InputError) as device:
        buffers, slots, bound = [], [], []
        for binding, arg in enumerate(args):
            is_array = isinstance(arg, np.ndarray)
            data = np.ascontiguousarray(arg, None if is_array else "uint32")
            kind = "storage" if is_array else "uniform"
            buffers.append(device.create_buffer_with_data(data=data, usage=f"{kind.upper()}|COPY_SRC"))
            slots.append({"binding": binding, "visibility": "COMPUTE", "buffer": {"type": kind}})
            bound.append({"binding": binding, "resource": {"buffer": buffers[-1]}})
        # An automatic layout would refuse an argument that the shader does not use yet.
        layout = device.create_bind_group_layout(entries=slots)
        pipeline = device.create_compute_pipeline(
            layout=device.create_pipeline_layout(bind_group_layouts=[layout]), compute={"module": module}
        )
        encoder = device.create_command_encoder()
        commands = encoder.begin_compute_pass()
        commands.set_pipeline(pipeline)
        commands.set_bind_group(0, device.create_bind_group(layout=layout, entries=bound))
        commands.dispatch_workgroups(*grid)
        commands.end()
        started = time.perf_counter()
        device.queue.submit([encoder.finish()])
        outputs = [
            np.frombuffer(device.queue.read_buffer(buffer), arg.dtype).reshape(arg.shape).copy()
            for arg, buffer in zip(args, buffers, strict=True)
            if isinstance(arg, np.ndarray)
        ]
        return Run(outputs, _adapter_name(), time.perf_counter() - started, whole_grid=True)

"""Run a Triton launch at true size: chosen programs under Triton's interpreter, or all of them on a GPU.

The tensors lie side by side, as an allocator might put them, after a spare one that catches stray accesses.
"""

import contextlib
import ctypes
import itertools
import math
import subprocess
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from unittest import mock

import numpy as np

from truesize.check.triton.check import in_warm_worker
from truesize.engine.cpu.memory import pages
from truesize.engine.device import current_device, gpu_worker
from truesize.errors import Crash, InputError, WorkbookError
from truesize.launch import cdiv

ALIGNMENT = 512  # bytes, as in torch's allocator


@dataclass(frozen=True)
class TritonTensor:
    """A tensor of zeros, except that `tensor[watch]` starts as `fill`. That part is read back."""

    shape: tuple[int, ...]
    dtype: str
    watch: Any = ...
    fill: Any = 0

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


@dataclass
class TritonRun:
    where: str = ""
    outputs: list[np.ndarray] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)  # of each tensor, in bytes from the spare one's start
    last_store: int | None = None  # likewise, where the last program's first store began. Only on the CPU.


def run_triton(
    launch: Callable[..., Any],
    arrays: list[TritonTensor],
    programs: Sequence[int],
    device: str | None = None,
    spare: bool = True,
) -> TritonRun:
    """Call `launch` with a tensor for each array, on a GPU if torch can use one that has the memory.

    Otherwise, or with device="cpu", only `programs` run. They count along the first axis; -1 is the last.
    """
    if device == "cpu" or not spare or current_device().kind == "cpu":
        return in_warm_worker(_interpret, launch, arrays, list(programs), spare)
    from truesize.check.triton import parcel

    on_gpu = gpu_worker.call(_on_gpu, parcel.pack(launch), arrays, cpu_seconds=60, memory_bytes=None)
    if isinstance(on_gpu, TritonRun):
        return on_gpu
    ran = run_triton(launch, arrays, programs, "cpu")
    return replace(ran, where=f"{ran.where}, since {on_gpu}")


def _on_gpu(packed: Any, arrays: list[TritonTensor]) -> TritonRun | str:
    """The run, or else why the card cannot be used."""
    import torch
    import triton

    from truesize.check.triton import parcel

    *starts, size = _lay_out(arrays, spare=True)
    if not torch.cuda.is_available():
        return "this build of torch cannot use the card"
    if torch.cuda.mem_get_info()[0] < size + 2**29:
        return f"the card lacks the {size / 1e9:.3g} GB"
    try:
        triton.runtime.driver.active.get_current_target()  # which compiles Triton's own launcher, in C
    except (RuntimeError, OSError, subprocess.CalledProcessError):
        return "on a card Triton needs gcc and Python.h"
    try:
        memory = torch.zeros(size, dtype=torch.uint8, device="cuda")
        outputs = _launch(parcel.unpack(packed), arrays, memory, starts)
        return TritonRun(f"GPU, {torch.cuda.get_device_name()}", outputs, starts)
    finally:
        memory = None
        try:
            torch.cuda.synchronize()
        except RuntimeError as fault:  # it has spoiled this process, which a Crash replaces
            raise Crash(f"The kernel died of a {str(fault).splitlines()[0]}.", "CUDA error") from None
        torch.cuda.empty_cache()


def _interpret(
    launch: Callable[..., Any], arrays: list[TritonTensor], programs: list[int], spare: bool
) -> TritonRun:
    import torch

    *starts, size = _lay_out(arrays, spare)
    ran = TritonRun(starts=starts)
    with pages(size) as address, _interpreting(programs, ran):
        memory = torch.frombuffer((ctypes.c_char * size).from_address(address), dtype=torch.uint8)
        ran.outputs = _launch(launch, arrays, memory, starts)
    if not ran.where:
        raise InputError("No kernel was launched.")
    ran.last_store = ran.last_store and ran.last_store - address
    return ran


def _lay_out(arrays: list[TritonTensor], spare: bool) -> list[int]:
    sizes = [cdiv(array.nbytes, ALIGNMENT) * ALIGNMENT for array in arrays]
    return list(itertools.accumulate(sizes, initial=max(sizes) if spare else 0))


def _launch(
    launch: Callable[..., Any], arrays: list[TritonTensor], memory: Any, starts: list[int]
) -> list[Any]:
    import torch

    from truesize.check.triton.call import Failure

    tensors = []
    for array, start in zip(arrays, starts, strict=True):
        tensor = memory[start : start + array.nbytes].view(getattr(torch, array.dtype)).view(array.shape)
        tensor[array.watch] = torch.as_tensor(array.fill, dtype=tensor.dtype, device=memory.device)
        tensors.append(tensor)
    try:
        launch(*tensors)
    except Exception as error:
        raise WorkbookError(str(Failure.of(error.__cause__ or error))) from None
    return [tensor[array.watch].cpu().numpy().copy() for tensor, array in zip(tensors, arrays, strict=True)]


@contextlib.contextmanager
def _interpreting(programs: list[int], ran: TritonRun) -> Iterator[None]:
    """Within this block, `kernel[grid](...)` interprets the chosen programs, in place."""
    import triton.language as tl
    from triton.runtime import JITFunction, interpreter

    from truesize.check.triton import lowering

    builder = interpreter.interpreter_builder
    store = builder.create_masked_store

    def call(function: Any, *args: Any, **kwargs: Any) -> Any:
        patches = interpreter._patch_lang(function.fn)
        try:
            return interpreter.InterpretedFunction(function.fn).rewrite()(*args, **kwargs)
        finally:
            patches.restore()

    def argument(kind: str, value: Any, is_declared_constant: bool) -> Any:
        """With the compiler's type. The interpreter's own choice ignores annotations."""
        if kind == "constexpr":
            return value if is_declared_constant else tl.constexpr(value)
        declared = tl.str_to_ty(kind, None)
        data = np.array([value.data_ptr() if kind[0] == "*" else value], interpreter._get_np_dtype(declared))
        return tl.tensor(interpreter.TensorHandle(data, declared), declared)

    def run(function: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> None:
        variant, values = lowering.bind(function, args, kwargs)
        _ = variant.module  # what a GPU would refuse must not run here either
        size = (*(grid(values) if callable(grid) else grid), 1, 1)[:3]
        chosen = sorted({program % size[0] for program in programs if -size[0] <= program < size[0]})
        builder.set_grid_dim(*size)
        for program in itertools.product(chosen, range(size[1]), range(size[2])):
            builder.set_grid_idx(*program)
            ran.last_store = None
            call(
                function,
                *[
                    argument(variant.signature[p.name], values[p.name], p.is_constexpr)
                    for p in function.params
                ],
            )
        ran.where = f"CPU, Triton's interpreter, {len(chosen)} of {size[0]:,} programs"

    def store_and_note(pointers: Any, values: Any, mask: Any, *options: Any) -> Any:
        if ran.last_store is None and mask.data.any():
            ran.last_store = int(pointers.data[mask.data].flat[0])
        return store(pointers, values, mask, *options)

    with (
        mock.patch.multiple(JITFunction, run=run, __call__=call),
        mock.patch.object(builder, "create_masked_store", store_and_note),
    ):
        yield

"""Run a launch on the card. All work goes to the default stream, which keeps it in order."""

import functools
from contextlib import ExitStack
from typing import Any

import numpy as np
from cuda.bindings import driver

from truesize import dtypes
from truesize.code import Kernel
from truesize.engine import signature
from truesize.engine.cuda import memory, nvrtc
from truesize.engine.cuda.calls import DriverError, call, on_exit
from truesize.engine.cuda.card import Card
from truesize.errors import Crash, InputError, WorkbookError
from truesize.launch import Launch, Run, Struct

STREAM = 0
FAULTS = {
    "CUDA_ERROR_ILLEGAL_ADDRESS": "it touched memory outside its buffers",
    "CUDA_ERROR_MISALIGNED_ADDRESS": "it used an address that is not a multiple of its type's size",
    "CUDA_ERROR_ASSERT": "an assertion failed",
    "CUDA_ERROR_LAUNCH_FAILED": "it reached a trap, or used a bad pointer",
    "CUDA_ERROR_ILLEGAL_INSTRUCTION": "it reached a trap, or an illegal instruction",
    "CUDA_ERROR_HARDWARE_STACK_ERROR": "it overran or damaged its stack",
}

_holders: dict[tuple[str, ...], driver.CUlibrary] = {}  # which library has each variable's latest value


def execute(launch: Launch, card: Card, for_timing: bool = False) -> Run:
    """Run the whole grid. A timing has real memory, which no cache can hold, and one launch to warm up."""
    compiled = nvrtc.compile_kernel(launch.kernel, launch.name, card.arch)
    parameters = signature.read(compiled.image)[1]
    signature.check_kinds(launch.name or launch.kernel.label, parameters, launch.args)
    if max(*launch.grid, *launch.block, launch.shared_bytes) >= 2**32:  # the driver cannot even be asked
        raise InputError(f"This cannot be launched: {launch.broken_limit()}.")
    seconds, refusal = 0.0, None
    try:
        with ExitStack() as cleanup:
            library, pairs = _library(compiled, launch.kernel), zip(parameters, launch.args, strict=True)
            sizes = [len(arg.image) if isinstance(arg, Struct) else kind.size for kind, arg in pairs]
            function = _function(library, compiled.symbol, sizes)
            for name, constant in launch.constants.items():
                _set_constant(library, name, constant)
            if not launch.broken_limit():
                _fit_block(function, launch, card)
            addresses = {buffer: memory.allocate(cleanup, buffer, for_timing) for buffer in launch.buffers}
            rounds = signature.pack(launch, parameters, addresses.__getitem__)
            try:
                for _ in range(2 if for_timing else 1):
                    seconds = _timed(cleanup, function, launch, rounds)
            except DriverError as error:
                if launch.check or error.function != "cuLaunchKernel":
                    raise
                refusal = error.status
            outputs = [dtypes.decode(memory.read_back(at, b), b.dtype) for b, at in addresses.items()]
    except DriverError as error:
        raise _explain(error, launch, fold=not for_timing) from None
    return Run(outputs, f"GPU, {card.name}", seconds, whole_grid=True, error=refusal)


@functools.cache
def _load(compiled: nvrtc.Cubin, globals_id: str) -> driver.CUlibrary:
    """Each `globals_id` gets a copy, and so variables of its own."""
    return call(driver.cuLibraryLoadData, compiled.image, [], [], 0, [], [], 0)


def _library(compiled: nvrtc.Cubin, code: Kernel) -> driver.CUlibrary:
    """Each kernel of a cell is compiled alone, so the cell's variables move to the one that runs next."""
    if not compiled.variables:
        return _load(compiled, "")
    library = _load(compiled, code.globals_id)
    for name in compiled.variables:
        key = (code.globals_id, *code.included_files().values(), name)
        holder, _holders[key] = _holders.get(key, library), library
        if holder is not library:
            _, source, size = driver.cuLibraryGetGlobal(holder, name.encode())
            target = call(driver.cuLibraryGetGlobal, library, name.encode())
            call(driver.cuMemcpyDtoD, target, source, size)
    return library


def _function(library: driver.CUlibrary, symbol: str, ours: list[int]) -> driver.CUfunction:
    kernel = call(driver.cuLibraryGetKernel, library, symbol.encode())
    # A launch checks nothing: it would read as many arguments, and as wide, as the driver expects.
    expected: list[int] = []
    while (found := driver.cuKernelGetParamInfo(kernel, len(expected)))[0] == driver.CUresult.CUDA_SUCCESS:
        expected.append(found[2])
    if expected != ours:
        raise WorkbookError(f"The driver expects arguments of {expected} bytes, but these have {ours}.")
    return call(driver.cuKernelGetFunction, kernel)


def _set_constant(library: driver.CUlibrary, name: str, constant: Struct) -> None:
    for symbol in (constant.symbol, name):  # NVRTC does not mangle a static variable's name, as clang does
        status, address, size = driver.cuLibraryGetGlobal(library, symbol.encode())
        if status == driver.CUresult.CUDA_SUCCESS and size == len(constant.image):
            return call(driver.cuMemcpyHtoD, address, constant.image, size)
    raise InputError(f"On a GPU, {name} cannot be set. Declare it without `static`, outside any function.")


def _fit_block(function: driver.CUfunction, launch: Launch, card: Card) -> None:
    """Refuse a block that this kernel cannot have on this card, and claim its dynamic shared memory."""
    names = driver.CUfunction_attribute
    threads = call(driver.cuFuncGetAttribute, names.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function)
    if launch.block_threads > threads:
        raise InputError(
            f"This cannot be launched: a block has {launch.block_threads} threads, and on the {card.name} "
            f"this kernel's registers or __launch_bounds__ allow {threads}."
        )
    static = call(driver.cuFuncGetAttribute, names.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function)
    if static + launch.shared_bytes > card.shared_bytes:
        raise InputError(
            f"This cannot be launched: a block asks for {static + launch.shared_bytes} bytes of shared "
            f"memory, and the {card.name} allows {card.shared_bytes}."
        )
    if launch.shared_bytes:  # without this, static and dynamic together may not pass 48 KiB
        limit = names.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        call(driver.cuFuncSetAttribute, function, limit, launch.shared_bytes)


def _timed(cleanup: ExitStack, function: driver.CUfunction, launch: Launch, rounds: list[list[Any]]) -> float:
    """Launch once for each round of arguments. Returns the seconds that the card took."""
    # The driver takes a pointer to each argument, and reads a narrow one from the low end of its slot.
    slots = [[arg if isinstance(arg, bytes) else arg.to_bytes(8, "little") for arg in row] for row in rounds]
    pointers = np.array([[signature.address_of_bytes(slot) for slot in row] for row in slots], "uint64")
    events = []
    for _ in range(2):
        events.append(call(driver.cuEventCreate, 0))
        on_exit(cleanup, driver.cuEventDestroy, events[-1])
    geometry = (*launch.grid, *launch.block, launch.shared_bytes)
    call(driver.cuEventRecord, events[0], STREAM)
    for row in pointers:
        call(driver.cuLaunchKernel, function, *geometry, STREAM, row.ctypes.data if row.size else 0, 0)
    call(driver.cuEventRecord, events[1], STREAM)
    call(driver.cuCtxSynchronize)  # reports a fault, and writes out what the kernel printed
    return call(driver.cuEventElapsedTime, *events) / 1000


def _explain(error: DriverError, launch: Launch, fold: bool) -> WorkbookError:
    try:
        call(driver.cuCtxSynchronize)
    except DriverError as fault:  # an error that stays has spoiled the context, and so the process
        if fault.status == "CUDA_ERROR_LAUNCH_TIMEOUT":
            return Crash("Timed out: the kernel ran for longer than a card that drives a display allows.")
        meaning = f": {FAULTS[fault.status]}" if fault.status in FAULTS else ""
        return Crash(f"The kernel died of {fault.status}{meaning}.")
    size = f"{sum(buffer.nbytes for buffer in launch.buffers) / 1e9:.3g} GB"
    if error.function == "cuMemAddressReserve":
        return InputError(f"The GPU refused {size} of address space ({error}). Try a smaller size.")
    if error.status == "CUDA_ERROR_OUT_OF_MEMORY" and error.function == "cuLaunchKernel":
        return InputError("The GPU has no room for the local arrays of so many threads. Make them smaller.")
    if error.status == "CUDA_ERROR_OUT_OF_MEMORY":
        need = "Each watched place costs about 2 MiB: watch fewer" if fold else f"Unfolded, this needs {size}"
        return InputError(f"The GPU ran out of memory. {need}. Other programs may be using it too.")
    return WorkbookError(f"The NVIDIA driver refused this launch: {error}.")

"""The stand-in's launches, in the worker. Like a driver, they see only a cubin, bytes and mappings.

The one exception saves time: of a large launch that names `blocks`, only those are executed.
"""

import ctypes
import functools

from tests.support.standin import ptx, translate
from truesize.engine import cache
from truesize.engine.cpu import clang
from truesize.engine.worker import child

Pointer = ctypes.c_void_p
UNKNOWN_ERROR = 999

compiled_kernels = []  # all that the back end has compiled in this worker
chosen_blocks = None
failures = []  # of the stand-in itself, which cannot be raised through the driver


@functools.cache
def attach(driver_binary):
    """Become the driver's way of running a kernel, and watch the back end compile and launch."""
    from truesize.engine.cuda import nvrtc, runner

    compile_kernel, execute = nvrtc.compile_kernel, runner.execute

    def compile_and_keep(*args):
        compiled = compile_kernel(*args)
        if compiled not in compiled_kernels:
            compiled_kernels.append(compiled)
        return compiled

    def execute_chosen(launch, *args):
        global chosen_blocks
        is_small = launch.thread_count <= 2**25 and launch.nbytes <= 2**24
        chosen_blocks = None if is_small else launch.chosen_blocks()
        try:
            return execute(launch, *args)
        finally:
            if failures:
                raise failures.pop()

    nvrtc.compile_kernel, runner.execute = compile_and_keep, execute_chosen
    Pointer.in_dll(child.load(driver_binary), "standin_run").value = ctypes.cast(_run, Pointer).value


@ctypes.CFUNCTYPE(ctypes.c_int, Pointer, ctypes.POINTER(ctypes.c_uint), Pointer, Pointer, ctypes.c_long)
def _run(cubin, geometry, args, mappings, mapping_count):
    try:
        compiled = next(each for each in compiled_kernels if _is_loaded_at(each.image, cubin))
        if chosen_blocks is None:
            blocks, count = None, geometry[0] * geometry[1] * geometry[2]
        else:
            blocks, count = chosen_blocks.ctypes.data, len(chosen_blocks)
        return _native(compiled)(geometry, args, mappings, mapping_count, blocks, count)
    except Exception as error:
        failures.append(RuntimeError(f"{type(error).__name__}: {error}"))
        return UNKNOWN_ERROR


def _is_loaded_at(cubin, address):
    """The driver keeps a cubin up to the end of its table of sections. Equal headers mean equal sizes."""
    header = 64
    size = int.from_bytes(cubin[40:48], "little") + header * int.from_bytes(cubin[60:62], "little")
    return all(ctypes.string_at(address, length) == cubin[:length] for length in (header, size))


@functools.cache
def _native(compiled):
    text = translate.translate(ptx.parse(compiled.ptx, compiled.symbol))
    binary = cache.cached(text, lambda: clang.link([clang.run(text, ["-w", "-xc++", "-c"])]))
    run = child.load(binary).run
    run.argtypes = [Pointer, Pointer, Pointer, ctypes.c_long, Pointer, ctypes.c_uint64]
    return run

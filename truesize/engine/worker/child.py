"""The worker process: runs the jobs that it is sent, until its notebook goes away.

It imports only what its jobs need, so that a dead worker is replaced in a few hundredths of a second.
"""

import ctypes
import functools
import re
import resource
import signal
import socket
import sys
import tempfile
import traceback

from truesize.engine.worker.channel import Channel
from truesize.errors import CompileError, Crash, WorkbookError

RESULT_BYTES = 512  # sizeof(Error), in wb/host.h
JUNK = 0x7F  # in memory that holds nothing: huge as an int or a float, so that reading it shows
MARGIN = bytes([JUNK]) * 4096
SHARED_GLOBAL = b".wb_global_"  # in the symbol of each of the reader's global variables

libc = ctypes.CDLL(None, use_errno=True)
_channel: Channel | None = None
_cpu_seconds = 0.0


def report_progress(fraction: float, cores: int = 1) -> None:
    """Tell the notebook how far the job is. A job that makes progress may take as long as it needs."""
    assert _channel
    signal.setitimer(signal.ITIMER_PROF, _cpu_seconds * cores)  # the timer adds up the time of every core
    _channel.send(("progress", fraction))


@functools.cache
def load(library: bytes, copy: int = 0) -> ctypes.CDLL:
    """Each `copy` has its own static variables, except for the reader's globals, which all copies share."""
    mode = ctypes.RTLD_GLOBAL if SHARED_GLOBAL in library else ctypes.RTLD_LOCAL
    # The loader knows a library by its path, which is why each gets a new one.
    with tempfile.NamedTemporaryFile(suffix=".so") as file:
        file.write(library)
        file.flush()
        try:
            return ctypes.CDLL(file.name, mode)
        except OSError as error:
            if missing := re.search(r"undefined symbol: (\w+)", str(error)):
                name = re.sub(r"\b\(.*", "", demangled(missing[1]))  # without its parameters
                raise CompileError(f"{name} is used, but its definition is missing.") from None
            raise CompileError(f"The code cannot be loaded: {str(error).split(': ', 1)[-1]}") from None


def demangled(symbol: str) -> str:
    """`a::f(int)`, from the linker's `_ZN1a1fEi`."""
    demangle = ctypes.CDLL("libc++.dylib" if sys.platform == "darwin" else "libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_char_p
    name = symbol.startswith("_Z") and demangle(symbol.encode(), None, None, None)
    return name.decode() if name else symbol


def call_function(
    library: bytes, args: list[int | tuple[int, int]], arrays: list[bytes]
) -> tuple[bytes, list[bytes]]:
    """Call a `%%cpp` function. Returns the bytes of its result, and of each array afterwards.

    An argument is a number's bits, or which array it points into and at which byte.
    """
    padded = [ctypes.create_string_buffer(MARGIN + array + MARGIN) for array in arrays]
    starts = [ctypes.addressof(memory) + len(MARGIN) for memory in padded]
    slots = [starts[arg[0]] + arg[1] if isinstance(arg, tuple) else arg for arg in args]
    result = ctypes.create_string_buffer(RESULT_BYTES)
    load(library).wb_call((ctypes.c_uint64 * len(slots))(*slots), result)
    libc.fflush(None)
    after = [memory.raw[:-1] for memory in padded]
    for position, arg in enumerate(args, 1):
        if isinstance(arg, tuple) and not (
            after[arg[0]].startswith(MARGIN) and after[arg[0]].endswith(MARGIN)
        ):
            raise Crash(f"The function wrote outside the array of argument {position}.")
    return result.raw, [array[len(MARGIN) : -len(MARGIN)] for array in after]


def serve(descriptor: int) -> None:
    global _channel, _cpu_seconds
    _channel = Channel(socket.socket(fileno=descriptor))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
    resource.setrlimit(resource.RLIMIT_DATA, (hard, hard))  # a passing limit of its parent's is not ours
    while True:
        try:
            job, args, _cpu_seconds = _channel.receive()
        except EOFError:
            return
        _channel.send(("started", None))
        # SIGPROF ends an endless loop. It counts processor time, so a busy machine does not set it off.
        signal.setitimer(signal.ITIMER_PROF, _cpu_seconds)
        try:
            reply = ("result", job(*args))
        except WorkbookError as error:
            reply = ("error", error)
        except MemoryError:
            reply = ("error", WorkbookError("The worker ran out of memory. Is `ulimit -v` set low?"))
        except Exception:
            reply = ("error", WorkbookError(f"The worker failed:\n{traceback.format_exc()}"))
        signal.setitimer(signal.ITIMER_PROF, 0)
        sys.stdout.flush()
        libc.fflush(None)
        del args  # they may be large, as may the reply
        _channel.send(reply)
        del reply

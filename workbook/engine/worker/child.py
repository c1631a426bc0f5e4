"""The worker process: runs the jobs that it is sent, until its notebook goes away.

It imports only what its jobs need, so that a dead worker is replaced in a few hundredths of a second.
"""

import ctypes
import functools
import resource
import signal
import socket
import sys
import tempfile
import traceback
from typing import Any

from workbook.engine.worker.channel import Channel
from workbook.errors import CompileError, WorkbookError

RESULT_BYTES = 512  # sizeof(Error), in wb/host.h

libc = ctypes.CDLL(None, use_errno=True)
_channel: Channel | None = None
_cpu_seconds = 0.0


def report_progress(fraction: float) -> None:
    """Tell the notebook how far the job is. A job that makes progress may take as long as it needs."""
    assert _channel
    signal.setitimer(signal.ITIMER_PROF, _cpu_seconds)
    _channel.send(("progress", fraction))


@functools.cache
def load(library: bytes) -> ctypes.CDLL:
    # The loader knows a library by its path, which is why each gets a new one.
    with tempfile.NamedTemporaryFile(suffix=".so") as file:
        file.write(library)
        file.flush()
        try:
            return ctypes.CDLL(file.name)
        except OSError as error:
            raise CompileError(f"The code cannot be loaded: {str(error).split(': ', 1)[-1]}") from None


def call_function(library: bytes, args: list[int | bytes]) -> tuple[bytes, list[bytes | None]]:
    """Call a `%%cpp` function. Returns the bytes of its result, and of each array afterwards."""
    arrays = [ctypes.create_string_buffer(a, len(a)) if isinstance(a, bytes) else None for a in args]
    slots: list[Any] = [
        ctypes.addressof(b) if b is not None else a for a, b in zip(args, arrays, strict=True)
    ]
    result = ctypes.create_string_buffer(RESULT_BYTES)
    load(library).wb_call((ctypes.c_uint64 * len(slots))(*slots), result)
    libc.fflush(None)
    return result.raw, [None if array is None else array.raw for array in arrays]


def serve(descriptor: int) -> None:
    global _channel, _cpu_seconds
    _channel = Channel(socket.socket(fileno=descriptor))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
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
        _channel.send(reply)

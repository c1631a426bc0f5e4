"""A slider over real arrays must not exhaust the machine's memory when it is dragged to its end."""

import contextlib
import resource
import sys
import threading
from collections.abc import Iterator

import psutil

from truesize import InputError

BYTES_LIMIT = 2**32


@contextlib.contextmanager
def bounded_memory() -> Iterator[None]:
    """Within this block an allocation that is too large fails at once. Only Linux can arrange that."""
    if sys.platform != "linux" or threading.current_thread() is not threading.main_thread():
        yield  # another thread only repeats a size, and the limit would fall on the reader's cells too
        return
    allowed = min(BYTES_LIMIT, psutil.virtual_memory().available // 2)
    usual, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if usual == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + allowed, hard))
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "can't allocate memory" not in str(error):  # torch's words
            raise
        raise InputError(
            f"At this size the arrays need over {allowed / 2**30:.2g} GiB of real memory. "
            "A wb.Buffer with watch= has any size at no cost."
        ) from None
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, (usual, hard))

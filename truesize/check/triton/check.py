"""The two ways in: a file, and a function. Either runs in a worker, so the caller's torch is left alone."""

import dataclasses
import importlib.metadata
import importlib.util
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from truesize.check.options import DEFAULT_MAX_N, TRITON_MAX_GIB, Options
from truesize.check.report import Report
from truesize.check.triton import jobs
from truesize.engine.worker.parent import Worker
from truesize.errors import InputError
from truesize.sizes import parse_size

CPU_SECONDS = 60.0  # to import the user's code, or for one size
MEMORY_BYTES = 2**32
LARGEST_MAX_GIB = 2**16  # half of a storage's window of addresses, with room to spare

_worker = Worker(keep_warm=False)
# The worker's Python files outside site-packages, and when each changed.
_imported: dict[str, int | None] = {}


def check_file(path: Path, call: str | None, options: Options) -> Report:
    """Execute the file, and search over its `call(n)`, or over the function that `call` gives there."""
    _refuse_too_much_memory(options)
    path.open().close()
    require_triton()
    with Worker(keep_warm=False) as worker:  # a new one: the next file's modules may have the same names
        report = worker.call(
            jobs.check_file, path, call, options, cpu_seconds=CPU_SECONDS, memory_bytes=MEMORY_BYTES
        )
    said = f"{path.name} was executed, on a model of an H100."
    return dataclasses.replace(report, caveats=[*report.caveats, said])


def check_triton(
    call: Callable[[int], Any],
    max_n: str | int = DEFAULT_MAX_N,
    max_gib: float = TRITON_MAX_GIB,
    kernel: str | None = None,
    every: bool = False,
) -> Report:
    """Find the first n at which `call(n)` breaks a Triton kernel."""
    if not callable(call):
        raise InputError(
            f"check_triton takes a function of the size, such as lambda n: ..., not {call!r:.60}."
        )
    name = getattr(getattr(kernel, "base_fn", kernel), "__name__", kernel)  # the kernel itself will do
    options = Options(parse_size(str(max_n)), max_gib, name, every)
    _refuse_too_much_memory(options)
    return in_warm_worker(jobs.check_call, call, options)


def in_warm_worker(job: Callable[..., Any], code: Any, *args: Any) -> Any:
    """Run `job(code, *args)` in a worker that is kept until a file that it imported changes."""
    require_triton()
    from truesize.check.triton import parcel  # it imports torch, which the command line must not wait for

    packed = parcel.pack(code)
    if any(jobs.changed_at(file) != time for file, time in _imported.items()):
        _worker.stop()
    try:
        return _worker.call(
            jobs.with_parcel, job, packed, os.getcwd(), sys.path, *args,
            cpu_seconds=CPU_SECONDS, memory_bytes=MEMORY_BYTES,
        )  # fmt: skip
    finally:
        _imported.clear()
        _imported.update(_worker.call(jobs.imported_files))


def has_triton() -> bool:
    """Whether a release of Triton that can be checked and interpreted is installed."""
    releases = importlib.metadata.distributions(name="triton")
    return next((release.version for release in releases), "").startswith(jobs.SUPPORTED)


def _refuse_too_much_memory(options: Options) -> None:
    if options.max_gib > LARGEST_MAX_GIB:
        raise InputError(f"The most GiB must be at most {LARGEST_MAX_GIB}, not {options.max_gib!r}.")


def require_triton() -> None:
    if not importlib.util.find_spec("triton"):
        why = "" if sys.platform == "linux" else "Triton exists only for Linux, which includes WSL2. "
        raise InputError(f"This needs Triton, which is not installed. {why}To install it: {jobs.INSTALL}")

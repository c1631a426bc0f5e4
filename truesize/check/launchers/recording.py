"""Run a launcher at one size, and read what it launched. This part runs in the worker."""

import contextlib
import ctypes
import mmap
import os
import re
import resource
import signal
import socket
import tempfile
from collections.abc import Callable
from ctypes import c_bool, c_char, c_int64, c_uint, c_uint8, c_uint64, c_void_p
from dataclasses import dataclass
from typing import NoReturn

import psutil

from truesize.check.cuda.tracer import NativeFinding, NativeSlot, interpret
from truesize.check.finding import Finding
from truesize.check.instrument.hooks import (
    ENDINGS,
    EVENTS,
    PARAMETER_LIMIT,
    SLOT_LIMIT,
    VARIABLE_LIMIT,
    line_of,
)
from truesize.check.launchers.build_launchers import Launchers
from truesize.engine.worker import child
from truesize.errors import CompileError, InputError

SHARED_BYTES = 2**30
STACK_BYTES = 2**23
MEMORY_BYTES = 2**30
CPU_SECONDS = 10
STEP_CAP = 2**22  # loop turns, for one run
SMALL_CAP = 2**14  # above a size that hit the cap
OUT_OF_MEMORY = re.compile(r"bad_alloc|can't allocate memory")
UNFINISHED = {
    "step_cap": "The launcher loops too long to follow here. Set --max-n below this size.",
    "zero_divisor": "The launcher divides by zero here.",
    "null_pointer": "The launcher follows a null pointer here.",
}


# Structs of wb/trace_host.h, which a test compares field by field.
# fmt: off
class Launched(ctypes.Structure):
    _fields_ = (
        ("kernel", c_int64), ("number", c_int64), ("grid", c_uint * 3), ("block", c_uint * 3),
        ("shared_bytes", c_int64), ("shared_limit", c_int64), ("slot_count", c_int64),
        ("carried_count", c_int64), ("place", c_int64), ("args", c_uint64 * PARAMETER_LIMIT),
        ("variables", c_int64 * VARIABLE_LIMIT), ("carried", c_void_p), ("passed", c_uint8 * SLOT_LIMIT),
        ("slots", NativeSlot * SLOT_LIMIT),
    )


class NativeRecording(ctypes.Structure):
    _fields_ = (
        ("finding", NativeFinding),
        ("guess", c_int64), ("waits_wanted", c_int64), ("spare", c_uint64), ("spare_end", c_uint64),
        ("ending", c_int64), ("launch_count", c_int64), ("launches_made", c_int64),
        ("empty_launches", c_int64), ("memory_bytes", c_int64), ("is_deliberate", c_int64),
        ("footprint", c_uint64), ("message", c_char * 1024), ("left_out", c_char * 1024),
        ("current", Launched), ("launches", Launched * 512),
    )
# fmt: on


@dataclass
class HostRecording:
    """Its launches point into memory that the next run uses again."""

    native: NativeRecording
    finding: Finding | None = None
    refusal: str | None = None
    accident: Finding | None = None  # if the refusal is an exception that a library let slip

    @property
    def ending(self) -> str:
        return ENDINGS[self.native.ending]

    @property
    def launches(self) -> list[Launched]:
        """Those that it did not wait at, and chose to keep."""
        kept = {launched.number: launched for launched in self.native.launches[: self.native.launch_count]}
        return [kept[number] for number in sorted(kept)]


class Recorder:
    def __init__(self, launchers: Launchers, call: int) -> None:
        self.launchers = launchers
        try:
            ctypes.CDLL("libstdc++.so.6", ctypes.RTLD_GLOBAL)
            if launchers.torch_library:
                ctypes.CDLL(launchers.torch_library, ctypes.RTLD_GLOBAL)
        except OSError as error:
            raise CompileError(f"A library that the launcher needs cannot be loaded: {error}") from None
        library = child.load(launchers.library)
        self._record, self._setup, self._call = (
            library.wb_record,
            library.wb_setup_0,
            library[f"wb_call_{call}"],
        )
        self._size = c_int64.in_dll(library, "wb_size")
        self._record.argtypes = [c_void_p, c_uint64, *[c_void_p] * 4, c_int64, c_int64, c_int64]
        silenced = launchers.sources.silenced()
        self._silenced = (c_bool * len(silenced))(*silenced)
        self._shared, self._stack = mmap.mmap(-1, SHARED_BYTES), mmap.mmap(-1, STACK_BYTES, mmap.MAP_PRIVATE)
        self._capped_from = 2**64
        self.native = NativeRecording.from_buffer(self._shared)

    def record(self, n: int, at_launch: Callable[[Launched], int], guess: int = 0) -> HostRecording:
        """`at_launch` may change the launch's slots. It gives Recording.waits_wanted."""
        self._size.value = n
        self._shared.madvise(mmap.MADV_REMOVE)  # back to zeros
        memory_limit = psutil.Process().memory_info().vms + MEMORY_BYTES
        self.native.guess = guess
        ours, theirs = socket.socketpair()
        with tempfile.TemporaryFile() as output:
            process = os.fork()
            if not process:
                ours.close()
                self._launch_and_exit(n, output.fileno(), memory_limit, theirs.fileno())
            theirs.close()
            try:
                with ours:  # a launcher that finds it closed exits
                    while ours.recv(1):
                        self.native.waits_wanted = at_launch(self.native.current)
                        ours.send(b"!")
            finally:
                status = os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])
            output.seek(max(0, output.tell() - 2000))
            printed = output.read().decode(errors="replace").strip()
        child.report_progress(0)
        recording = HostRecording(self.native)
        self._explain(recording, n, status, printed)
        return recording

    def _launch_and_exit(self, n: int, output: int, memory_limit: int, checker: int) -> NoReturn:
        try:
            os.dup2(output, 1)
            os.dup2(output, 2)
            with contextlib.suppress(ValueError):  # the user's own limit is lower
                resource.setrlimit(resource.RLIMIT_AS, (memory_limit, memory_limit))
            signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
            shared, stack = (
                ctypes.addressof(c_char.from_buffer(area)) for area in (self._shared, self._stack)
            )
            cap = SMALL_CAP if n >= self._capped_from else STEP_CAP
            self._record(
                shared,
                SHARED_BYTES,
                stack + STACK_BYTES,
                self._silenced,
                self._setup,
                self._call,
                n,
                cap,
                checker,
            )
        finally:
            os._exit(0)

    def _explain(self, recording: HostRecording, n: int, status: int, printed: str) -> None:
        raw, ending = recording.native.finding, recording.ending
        message = (
            recording.native.message.decode(errors="replace").split("\nException raised from")[0].strip()
        )
        last_words = " ".join(printed.splitlines()[-2:])[-300:]
        stopped = None
        if ending == "lacked_symbol":
            raise InputError(
                self._about_symbol(self.launchers.registry.outside[raw.slot], line_of(raw.place))
            )
        if ending == "found" and EVENTS[raw.event] not in UNFINISHED:
            recording.finding = interpret(raw, self.launchers.sources, _describe_copy)
        elif ending == "found":
            stopped = UNFINISHED[EVENTS[raw.event]]
            if EVENTS[raw.event] == "step_cap":
                self._capped_from = min(self._capped_from, n)
        elif ending == "refused" and OUT_OF_MEMORY.search(message):
            stopped = (
                f"The launcher needs over {MEMORY_BYTES >> 30} GiB of the host's memory. Set --max-n lower."
            )
        elif ending == "refused":
            recording.refusal = message[:300] or "it throws an exception"
            if not recording.native.is_deliberate:
                what = f"A library throws here, which is no refusal of the launcher's: {recording.refusal}"
                recording.accident = Finding(
                    "unfinished", what, **self.launchers.sources.at(line_of(raw.place))
                )
        elif ending == "gave_up":
            stopped = message
        elif ending == "died" and (status >= 0 or status == -signal.SIGABRT):  # exit, abort or assert
            recording.refusal = last_words or (
                "it aborts" if status < 0 else f"it exits with status {status}"
            )
        elif ending == "died" and status == -signal.SIGPROF:
            stopped = f"The launcher did not return in {CPU_SECONDS} s."
        elif ending == "died":
            stopped = f"The launcher died of {signal.Signals(-status).name}. {last_words}".strip()
        elif (
            ending == "returned"
            and not recording.native.launches_made
            and not recording.native.empty_launches
        ):
            recording.refusal = last_words or "it returns without launching a kernel"
        if stopped:
            recording.finding = Finding(
                "unfinished", stopped, **self.launchers.sources.at(line_of(raw.place))
            )

    def _about_symbol(self, symbol: str, line: int) -> str:
        name = child.demangled(symbol)
        place = self.launchers.sources.at(line)
        start = f"{place['file']}, line {place['line']}: the call needs `{name}`"
        if re.match(r"cu[A-Z]|cu(da|dnn|blas|sparse|solver|rand|fft)[A-Z]|(at|c10)::cuda", name):
            return f"{start}, which needs a GPU. Call a function below it, or launch the kernel directly."
        return f"{start}, which is not defined here. Add the file that defines it with --link."


def _describe_copy(raw: NativeFinding) -> str:
    return f"This touches {raw.size} bytes from byte {raw.offset} of a buffer, and so leaves it."

"""Native code runs in another process, kept warm and replaced when it dies.

This guards the notebook against accidents. It is not a sandbox.
"""

import atexit
import contextlib
import ctypes
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import psutil

from truesize.engine.worker.channel import Channel
from truesize.errors import Crash, Interrupted

T = TypeVar("T")
Progress = Callable[[float], None]

CPU_SECONDS = 10.0  # without progress
WALL_SECONDS = 180.0  # likewise, for a job that waits and uses no processor
MEMORY_BYTES = 2**31
OUTPUT_BYTES = 2**24
OUTPUT_SHOWN = 20_000
POLL_SECONDS = 0.05
STOPPED_WITH_REASON = 86  # the exit code of wb::stop, in wb/call.h, whose last line of output says why

SERVE = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from truesize.engine.worker import child; child.serve(int(sys.argv[1]))"
)
# Its input closes when the notebook ends, however it ends. It then kills the worker's process group.
WATCHDOG = 'read -r line; kill -s KILL -- "-$0"'
MEANINGS = {
    "SIGSEGV": "it touched memory outside its buffers",
    "SIGBUS": "it touched memory outside its buffers",
    "SIGABRT": "it called abort, as a failed assertion does",
    "SIGFPE": "it divided an integer by zero, or the smallest integer by -1",
    "SIGILL": "it reached a trap",
    "SIGTRAP": "it reached a trap",
    "SIGKILL": "something killed it, perhaps for lack of memory",
}


class Worker:
    def __init__(self, keep_warm: bool = True) -> None:
        self._last_job = threading.local()
        self._keep_warm = keep_warm
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.RLock()

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def output(self) -> str:
        """What this thread's last job printed. Another thread's job may have run since."""
        return getattr(self._last_job, "output", "")

    def call(
        self,
        job: Callable[..., T],
        *args: Any,
        progress: Progress | None = None,
        cpu_seconds: float | None = None,
        memory_bytes: int | None = MEMORY_BYTES,
    ) -> T:
        """Run `job(*args)` in the worker. `progress` is called often, and may raise to stop the job."""
        cpu_seconds = cpu_seconds or CPU_SECONDS
        with self._lock:
            try:
                self._hand_over((job, args, cpu_seconds))
                kind, value = self._wait(progress, memory_bytes, max(WALL_SECONDS, 3 * cpu_seconds))
            except (EOFError, ConnectionError):
                crash = self._post_mortem(cpu_seconds)
                self._replace()
                raise crash from None
            except KeyboardInterrupt:
                self._replace()
                raise Interrupted("The worker was stopped, and the next cell will work.") from None
            except BaseException:
                self._replace()
                raise
            self._last_job.output = self._take_output()
            if isinstance(value, Crash):  # such as a CUDA fault, which spoils the process
                value.output = value.output or self.output
                self._replace()
            if kind == "error":
                raise value
            return value

    def stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._watchdog.communicate()  # it sweeps up the worker's own children
            self._process.wait()
            self._channel.close()
            self._log.close()
            self._process = None
            atexit.unregister(self.stop)

    def _start(self) -> None:
        self.stop()
        ours, theirs = socket.socketpair()
        self._channel = Channel(ours)
        self._log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        paths = [str(Path(__file__).parents[3]), *sys.path]
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-c", SERVE, str(theirs.fileno()), *paths],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1", "PYTHONIOENCODING": "utf-8"},
                start_new_session=True,  # so that an interrupt reaches only the notebook
            )
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", WATCHDOG, str(self._process.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        atexit.register(self.stop)

    def _hand_over(self, request: tuple[Any, ...]) -> None:
        """A worker that was killed while idle is no fault of this job, so the job just goes to a new one."""
        if self._process is not None:
            with contextlib.suppress(EOFError, ConnectionError):
                self._channel.send(request)
                self._channel.receive()
                return
        self._start()
        self._channel.send(request)
        self._channel.receive()

    def _replace(self) -> None:
        self.stop()
        if self._keep_warm:
            self._start()

    def _wait(self, progress: Progress | None, memory_bytes: int | None, seconds: float) -> tuple[str, Any]:
        fraction, last_heard = 0.0, time.monotonic()
        while True:
            if self._channel.poll(POLL_SECONDS):
                kind, value = self._channel.receive()
                if kind != "progress":
                    return kind, value
                fraction, last_heard = value, time.monotonic()
            if progress:
                progress(fraction)
            if time.monotonic() - last_heard > seconds:
                raise Crash(f"Stopped after {seconds:g} s with no answer.", output=self._take_output())
            if os.fstat(self._log.fileno()).st_size > OUTPUT_BYTES:
                raise Crash(f"Stopped after printing {OUTPUT_BYTES >> 20} MiB. Is there an endless loop?")
            if memory_bytes and self._resident_bytes() > memory_bytes:
                raise Crash(f"Stopped at {memory_bytes >> 30} GiB of memory, to spare this machine.")

    def _resident_bytes(self) -> int:
        assert self._process
        # A sink is resident once for each place where it is mapped, but costs memory only once.
        if sys.platform == "darwin":
            return _footprint_on_macos(self._process.pid)
        with contextlib.suppress(psutil.Error):
            memory = psutil.Process(self._process.pid).memory_info()
            return memory.rss - memory.shared
        return 0

    def _post_mortem(self, cpu_seconds: float) -> Crash:
        assert self._process
        status = self._process.wait()
        output = self._take_output()
        if status == STOPPED_WITH_REASON:
            printed, _, reason = output.rstrip().rpartition("\n")
            return Crash(reason, output=printed)
        if status >= 0:
            return Crash(f"The process ended early, with exit code {status}.", output=output)
        name = signal.Signals(-status).name
        if name == "SIGPROF":
            return Crash(f"Stopped after {cpu_seconds:g} s. Is there an endless loop?", output=output)
        meaning = f": {MEANINGS[name]}" if name in MEANINGS else ""
        return Crash(f"The process died of {name}{meaning}.", name, output)

    def _take_output(self) -> str:
        skipped = self._log.seek(max(0, os.fstat(self._log.fileno()).st_size - OUTPUT_SHOWN))
        text = self._log.read().decode(errors="replace")
        self._log.truncate(0)
        self._log.seek(0)  # the worker shares this offset
        return f"[{skipped:,} bytes left out]\n{text}" if skipped else text


def _footprint_on_macos(pid: int) -> int:
    """Activity Monitor's figure, which leaves out mapped files. psutil's `uss` needs root there."""
    usage = (ctypes.c_uint64 * 12)()  # a rusage_info_v0, which stays zero if the process has gone
    ctypes.CDLL(None).proc_pid_rusage(pid, 0, usage)
    return usage[9]  # ri_phys_footprint

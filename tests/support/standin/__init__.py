"""Run the CUDA back end, with NVIDIA's real bindings, over the stand-in driver in driver.c.

The stand-in checks the calls, and executes the PTX that NVRTC made. It is no card: it says nothing of
NVIDIA's assembler, their driver, races or speed.
"""

import contextlib
import ctypes
import functools
import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

from tests.support.standin import execution
from truesize.engine import device
from truesize.engine.cpu import clang, zig
from truesize.engine.cuda import jobs, wheels
from truesize.engine.worker import child
from truesize.engine.worker.parent import Worker
from truesize.errors import WorkbookError

PATIENCE = {"cpu_seconds": 170}  # a whole grid takes far longer here than on a card


@dataclass
class Record:
    """What one job did to the stand-in."""

    result: Any
    error: WorkbookError | None
    log: list[dict]
    peak_bytes: int  # of device memory, without the context and the page tables of a real card
    unreleased: int  # allocations, reservations and events

    def calls(self, name):
        return [entry for entry in self.log if entry["call"] == name]


def device_bytes(launch, fold=True):
    """The most device memory that this launch holds at once, counted by the stand-in."""
    worker = Worker(keep_warm=False)
    try:
        done = record(worker, jobs.execute, launch, not fold, memory=2**43)
    finally:
        worker.stop()
    if done.error:
        raise done.error
    return done.peak_bytes


def record(worker, job, *args, **settings):
    """Run `job(*args)` in the worker over the stand-in. `version=12080` sets STANDIN_VERSION, and so on."""
    done = worker.call(_record, library(), job, args, settings, cpu_seconds=60, memory_bytes=None)
    broken = [entry for entry in done.log if "broken" in entry]
    assert not broken, f"The driver's rules were broken: {broken[:3]}"
    return done


class StandInWorker(Worker):
    """A worker whose driver is the stand-in, even after a crash has replaced its process."""

    def __init__(self, **settings):
        super().__init__(keep_warm=False)
        self.settings = settings
        self.launches = 0

    def call(self, job, *args, **limits):
        result = super().call(_configured, library(), self.settings, job, *args, **limits | PATIENCE)
        self.launches += job is jobs.execute
        return result


@contextlib.contextmanager
def as_the_card(**settings):
    """Within this block the package finds the stand-in where it looks for a card."""
    worker = StandInWorker(**settings)
    with mock.patch.object(device, "gpu_worker", worker), mock.patch.dict(os.environ, WORKBOOK_DEVICE=""):
        device._choose.cache_clear()
        try:
            yield worker
        finally:
            device._choose.cache_clear()
            worker.stop()


@functools.cache
def library():
    headers = wheels.header_folders()[0]
    text = Path(__file__).with_name("driver.c").read_text()
    with tempfile.TemporaryDirectory() as work:
        Path(work, "driver.o").write_bytes(
            clang.run(text, ["-w", "-xc", "-std=gnu17", "-c", f"-iquote{headers}"])
        )
        # Once a library of this name is loaded, all who ask for the driver get it, even beside a real one.
        link = ["ld.lld", "-shared", "-soname", jobs.DRIVER_LIBRARY, "driver.o", "-o", "driver.so"]
        subprocess.run([zig.FOLDER / "zig", *link], cwd=work, check=True)
        return Path(work, "driver.so").read_bytes()


def _configure(binary, settings):
    for name in [name for name in os.environ if name.startswith("STANDIN_")]:
        del os.environ[name]
    settings = {"after": 0, **settings}
    os.environ.update({f"STANDIN_{name.upper()}": str(value) for name, value in settings.items()})
    child.load(binary)
    execution.attach(binary)


def _configured(binary, settings, job, *args):
    _configure(binary, settings)
    return job(*args)


def _record(binary, job, args, settings):
    _configure(binary, settings)
    driver = child.load(binary)
    peak, objects = (ctypes.c_long.in_dll(driver, f"standin_{name}") for name in ("peak", "objects"))
    descriptor = ctypes.c_int.in_dll(driver, "standin_log")
    result = error = None
    with tempfile.TemporaryFile() as log:
        descriptor.value, peak.value = log.fileno(), 0
        try:
            result = job(*args)
        except WorkbookError as raised:
            error = raised
        finally:
            descriptor.value = -1
        log.seek(0)
        return Record(result, error, [json.loads(line) for line in log], peak.value, objects.value)

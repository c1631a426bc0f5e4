"""Run one answer against its original check, in a process of its own.

That keeps one answer's accidents from the others. It is not a sandbox.
"""

import ast
import contextlib
import importlib
import json
import linecache
import multiprocessing.forkserver
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any
from unittest.mock import Mock

import numpy as np
import psutil

from truesize import HostCode, InputError, Kernel, Shader
from workbook.classroom import cells
from workbook.display.text import explain

MEMORY_BYTES = 2**31
WALL_SECONDS_PER_SECOND = 6  # for an answer that waits, and so uses no processor
POLL_SECONDS = 0.2
REASON_LENGTH = 400
LOADED_BY_CHECKS = ["workbook.display.exercise", "workbook.display.reports"]


@dataclass(frozen=True)
class Job:
    answer_cells: tuple[tuple[str, bool], ...]  # from the submission, and whether the answer needs each
    names: tuple[tuple[str, str], ...]  # each name that the check takes, and the student's name for it
    setup_cells: tuple[str, ...]  # from the original, as is the check
    check_cell: str
    original: Path


@dataclass(frozen=True)
class Mark:
    is_right: bool
    reason: str = ""


class Judge:
    def __init__(self, modules: list[str], seconds: int) -> None:
        # Each answer's process is a copy of one that has imported `modules`, which saves seconds each time.
        self._processes = multiprocessing.get_context("forkserver")
        self._processes.set_forkserver_preload([__name__, *LOADED_BY_CHECKS, *modules])
        with contextlib.chdir(sys.prefix):  # or a submitted random.py in this folder would be imported
            multiprocessing.forkserver.ensure_running()
        self._seconds = seconds
        self._starting = threading.Lock()
        self.stop = threading.Event()

    def __call__(self, job: Job) -> Mark:
        """If a cell that the answer does not need hangs or crashes, the answer is tried without it."""
        running = self._processes.RawValue("i", 0)  # the index of a cell, or past them all for the check
        mark = self._try(job, running)
        rest = [cell for index, cell in enumerate(job.answer_cells) if cell[1] or index != running.value]
        if len(rest) == len(job.answer_cells) or self.stop.is_set():
            return mark
        return self(replace(job, answer_cells=tuple(rest)))

    def _try(self, job: Job, running: Any) -> Mark:
        ours, theirs = self._processes.Pipe(duplex=False)
        with ours, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            process = self._processes.Process(
                target=_serve, args=(job, running, theirs, folder, self._seconds)
            )
            with self._starting, theirs:
                process.start()
            assert process.pid
            try:
                if overrun := self._wait(ours, process.pid, running):
                    return Mark(False, overrun)
                reply = json.loads(ours.recv_bytes())
            except (EOFError, psutil.NoSuchProcess):
                return Mark(False, "The answer ended or crashed its Python process.")
            finally:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.kill()
                process.join()
        if "broken" in reply:
            raise InputError(
                f"{job.original.name} cannot be used to mark. Its own cells fail: {reply['broken']}"
            )
        return Mark(**reply)

    def _wait(self, reply: Connection, pid: int, running: Any) -> str | None:
        """Returns None once there is a reply, or else the limit that one cell, or the check, has passed."""
        cell, started, used, used_before = 0, time.monotonic(), 0.0, 0.0
        while not reply.poll(POLL_SECONDS):
            if running.value != cell:
                cell, started, used_before = running.value, time.monotonic(), used
            with contextlib.suppress(psutil.Error):  # a process may end as we look at it
                process = psutil.Process(pid)
                if process.memory_info().rss > MEMORY_BYTES:
                    return f"Stopped at {MEMORY_BYTES >> 30} GiB of memory."
                family = [process, *process.children(recursive=True)]
                used = sum(sum(member.cpu_times()[:4]) for member in family)
                if used - used_before > self._seconds:
                    return f"Stopped after {self._seconds} s. Is there an endless loop?"
            if time.monotonic() - started > _wall_seconds(self._seconds) or self.stop.is_set():
                return f"Stopped after waiting {_wall_seconds(self._seconds)} s."
        return None


def _wall_seconds(seconds: int) -> int:
    return max(60, WALL_SECONDS_PER_SECOND * seconds)


def _serve(job: Job, running: Any, reply: Connection, folder: str, seconds: int) -> None:
    os.setsid()  # so that whatever the answer starts can be ended with it
    signal.alarm(_wall_seconds(seconds) * (len(job.answer_cells) + 2))  # in case the marker itself is killed
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(nowhere, stream)
    os.chdir(folder)
    os.environ["TMPDIR"] = tempfile.tempdir = folder
    os.environ.setdefault("WORKBOOK_DEVICE", "cpu")
    sys.path += [str(job.original.parent), folder]  # for a lecturer's module, and one that a cell writes
    reply.send_bytes(json.dumps(_judge(job, running)).encode())


def _judge(job: Job, running: Any) -> dict[str, Any]:
    # The answer and the check have separate variables, and only the answer's value passes between them.
    theirs, ours = _fresh_namespace(), _fresh_namespace()
    errors = []
    with _workbook_restored():
        for source, is_needed in job.answer_cells:
            problems = _run_past_errors(source, theirs)
            errors += problems if is_needed else []
            running.value += 1
    for name, their_name in job.names:
        if their_name not in theirs:
            return {"is_right": False, "reason": errors[-1] if errors else f"{name} is never given a value."}
        ours[name] = theirs[their_name]
    with contextlib.chdir(job.original.parent):
        for source in job.setup_cells:
            if problems := _run_past_errors(source, ours):
                return {"broken": problems[0]}
    try:
        verdict = _run_check(job.check_cell, ours)
        right = getattr(verdict, "right", verdict)
        if right is True or right is np.True_:  # not any true value, as a message such as "wrong" is one
            return {"is_right": True}
        reason = repr(verdict).removeprefix("✗ ")
    except BaseException as error:
        reason = explain(error)
    earlier = [f"Before that: {error}" for error in errors[:1] if error[:80] not in reason]
    return {"is_right": False, "reason": " ".join([reason[:REASON_LENGTH], *earlier])}


def _fresh_namespace() -> dict[str, Any]:
    """Display, line magics and shell commands such as `!pip install` do nothing."""
    return {"__name__": "__main__", "display": Mock(), "get_ipython": Mock()}


@contextlib.contextmanager
def _workbook_restored() -> Iterator[None]:
    """Undo assignments such as `lesson.check = ...`, which would be an edited check by another route."""
    ours = ("workbook", "truesize")
    modules = [module for name, module in sys.modules.items() if name.split(".")[0] in ours]
    saved = [(vars(module), dict(vars(module))) for module in modules]
    yield
    for names, before in saved:
        names.update(before)


def _run_past_errors(source: str, namespace: dict[str, Any]) -> list[str]:
    """Run a cell and return its errors. A failed `assert` beside a right answer should not cost the mark."""
    errors = []
    try:
        if magic := cells.COMPILED_CELL.match(source):
            # Not through the magic, which compiles at once: the check will compile what it needs.
            kind = {"kernel": Kernel, "cpp": HostCode, "wgsl": Shader}[magic["kind"]]
            namespace[magic["name"]] = kind(f"\n{source[magic.end() :]}\n", magic["name"])
            return []
        if magic := cells.WRITTEN_FILE.match(source):
            with open(
                magic["name"].strip("\"' "), "a" if magic["appends"] else "w", encoding="utf-8"
            ) as file:
                file.write(f"{source[magic.end() :]}\n")
            importlib.invalidate_caches()
            return []
        filename, statements = _statements(source)
    except Exception as error:
        return [explain(error)]
    for statement in statements:
        try:
            exec(compile(ast.Module([statement], []), filename, "exec"), namespace)
        except BaseException as error:
            errors.append(explain(error))
    return errors


def _run_check(source: str, namespace: dict[str, Any]) -> Any:
    """The value of the cell's last line, or of what that line asserts."""
    filename, (*first, last) = _statements(source)
    assert isinstance(last, ast.Assert | ast.Expr)
    exec(compile(ast.Module(first, []), filename, "exec"), namespace)
    verdict = last.test if isinstance(last, ast.Assert) else last.value
    return eval(compile(ast.Expression(verdict), filename, "eval"), namespace)


def _statements(source: str) -> tuple[str, list[ast.stmt]]:
    python = cells.as_python(source)
    filename = f"cell-{len(linecache.cache)}"
    linecache.cache[filename] = (len(python), None, python.splitlines(True), filename)  # for Triton
    return filename, ast.parse(python, "the cell").body

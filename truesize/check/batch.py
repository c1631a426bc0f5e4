"""Many checks, listed in a TOML file: read it, run them on all cores, and lay out the results."""

import difflib
import functools
import os
import sys
import threading
import time
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, fields
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

import psutil

from truesize.check.report import FAULT, NOTHING_FOUND, UNFINISHED, UNUSABLE, Report
from truesize.check.request import LAUNCHER, OPTIONS_OF, Request
from truesize.code import Code
from truesize.engine.worker.parent import Worker
from truesize.errors import CompileError, InputError, WorkbookError

KEYS = [option.name for option in fields(Request) if option.name != "base"]
LISTS = ("link", "include", "define", "undefine")
VERDICTS = {
    FAULT: "fault",
    UNUSABLE: "unusable",
    UNFINISHED: "unfinished",
    NOTHING_FOUND: "ok",
}  # worst first
BYTES_PER_JOB = 2 * 2**30


@dataclass(frozen=True)
class Result:
    name: str
    request: Request
    outcome: Report | WorkbookError

    @property
    def exit_code(self) -> int:
        if isinstance(self.outcome, Report):
            return self.outcome.exit_code
        return UNUSABLE if isinstance(self.outcome, InputError | CompileError) else UNFINISHED

    @property
    def place(self) -> tuple[str, int | None]:
        """A path from the working folder, and a line."""
        found = self.outcome.finding if isinstance(self.outcome, Report) else None
        if found and found.file and found.file != self.request.path.name and os.path.exists(found.file):
            return os.path.relpath(found.file), found.line
        is_in_the_file = found and found.file in (None, self.request.path.name)
        return os.path.relpath(self.request.path), found.line if found and is_in_the_file else None

    def as_json(self) -> dict[str, Any]:
        if isinstance(self.outcome, Report):
            return self.outcome.as_json()
        return {
            "first_bad_n": None,
            "line": None,
            "kind": VERDICTS[self.exit_code],
            "message": str(self.outcome),
        }

    def row(self) -> tuple[str, str, str, str]:
        report, (file, line) = self.outcome, self.place
        place = f"{file}:{line}" if line else file
        if not isinstance(report, Report):
            return self.name, VERDICTS[self.exit_code], "", place
        if report.first_bad_n and report.finding:
            return self.name, report.finding.kind, f"breaks at {report.first_bad_n}", place
        if report.finding:
            return self.name, "unfinished", f"stops at {report.first_unchecked_n}", place
        refusal = ", then refused" if report.refused_from else ""
        return self.name, "ok", f"1 to {report.searched_to}{refusal}", place


def read(path: Path) -> dict[str, Request]:
    """Each table is a check. Keys above the first table hold for every check that they suit."""
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not TOML: {error}") from None
    tables = {name: table for name, table in document.items() if isinstance(table, dict)}
    if not tables:
        raise InputError(f"{path} lists no check. Give each a table, such as [scale_rows], with its file.")
    defaults = _options({key: value for key, value in document.items() if key not in tables}, str(path))
    requests = {}
    for name, table in tables.items():
        where = f"{path}, [{name}]"
        own = _options(table, where)
        if "file" not in defaults | own:
            raise InputError(f"{where} names no file.")
        suitable = {"file", "max_n", *OPTIONS_OF[Request(**defaults | own).way]}
        inherited = {key: value for key, value in defaults.items() if key in suitable}
        joined = {key: inherited[key] + own[key] for key in LISTS if key in inherited and key in own}
        requests[name] = Request(base=path.parent, **inherited | own | joined)
        try:
            requests[name].validate()
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
    return requests


def _options(table: dict[str, Any], where: str) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for spelled, value in table.items():
        key = spelled.replace("-", "_")
        if key not in KEYS:
            close = difflib.get_close_matches(key, KEYS, 1)
            hint = f"Did you mean {close[0]}?" if close else f"The keys are {', '.join(KEYS)}."
            raise InputError(f"{where} has the unknown key {spelled!r}. {hint}")
        items = value if isinstance(value, list) else [value]
        kinds = {"all": (bool,), "max_gib": (int, float)}.get(
            key, (str,) if key in LISTS else (str, int, float)
        )
        is_list_allowed = key in (*LISTS, "grid", "block", "args")
        if any(type(item) not in kinds for item in items) or (items is value and not is_list_allowed):
            raise InputError(f"{where}: {spelled} cannot be {value!r:.60}.")
        is_kept = key in ("all", "max_gib")
        options[key] = items if key in LISTS else value if is_kept else ", ".join(map(str, items))
    return options


def run(requests: dict[str, Request], jobs: int | None) -> list[Result]:
    runners, order = _runners(requests), list(requests)

    def run_one(name: str) -> tuple[Result, float]:
        started, outcome = time.monotonic(), _attempt(runners[name])
        return Result(name, requests[name], outcome), time.monotonic() - started

    affordable = max(1, psutil.virtual_memory().available // BYTES_PER_JOB)
    results = []
    with ThreadPool(min(jobs or min(os.cpu_count() or 1, affordable), len(order))) as pool:
        for result, seconds in pool.imap_unordered(run_one, runners):
            results.append(result)
            verdict = VERDICTS[result.exit_code]
            print(f"[{len(results)}/{len(order)}] {result.name}: {verdict}, {seconds:.1f} s", file=sys.stderr)
    return sorted(results, key=lambda result: order.index(result.name))


def _attempt(check: Callable[[], Report]) -> Report | WorkbookError:
    try:
        return check()
    except OSError as error:
        return InputError(f"{error.filename}: {error.strerror}")
    except WorkbookError as error:
        return error


def _runners(requests: dict[str, Request]) -> dict[str, Callable[[], Report]]:
    """One check of each file comes first, so that no core waits for a compile that another has begun."""
    groups: dict[str, dict[str, Request]] = {}
    for name, it in requests.items():
        compiled = (it.path, it.link, it.include, it.define, it.undefine, it.std, it.compile_commands)
        groups.setdefault(repr(compiled if it.way == LAUNCHER else name), {})[name] = it
    turns = []
    for group in groups.values():
        shared = _SharedCompile(group)
        for turn, (name, request) in enumerate(group.items()):
            runner = (
                functools.partial(shared.run, name)
                if request.way == LAUNCHER
                else functools.partial(_alone, request)
            )
            turns.append((turn, name, runner))
    return {name: runner for _, name, runner in sorted(turns, key=lambda entry: entry[0])}


def _alone(request: Request) -> Report:
    worker = Worker(keep_warm=False)
    try:
        return request.run(worker)
    finally:
        worker.stop()


class _SharedCompile:
    """All the calls into one file are compiled together."""

    def __init__(self, requests: dict[str, Request]) -> None:
        self.requests = requests
        self.calls = {name: Code(it.call or "", f"the call of {name}") for name, it in requests.items()}
        self.built: Any = None  # the launchers, or their compile error
        self.lock = threading.Lock()

    def run(self, name: str) -> Report:
        request = self.requests[name]
        with self.lock:
            try:
                self.built = self.built or request.launchers(list(self.calls.values()))
            except CompileError as error:
                self.built = error
        if not isinstance(self.built, CompileError):
            return request.run_call(lambda: self.built, list(self.calls).index(name))
        if len(self.calls) == 1 or "the call of " not in str(self.built):
            raise self.built
        # Another check's call may be to blame.
        return request.run_call(lambda: request.launchers([self.calls[name]]), 0)


def exit_code(results: list[Result]) -> int:
    return min((result.exit_code for result in results), key=list(VERDICTS).index)


def table(results: list[Result]) -> str:
    """The report of each check that did not pass, and then a row for every check."""
    rows = [("check", "result", "n", "place"), *(result.row() for result in results)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    failed = [f"{result.name}: {result.outcome}" for result in results if result.exit_code]
    return "\n\n".join([*failed, "\n".join(lines), f"{len(results) - len(failed)} of {len(results)} passed."])


def annotation(result: Result) -> str:
    """A command that makes GitHub show the report beside its line."""

    def escaped(text: object, special: str = "%\r\n:,") -> str:
        return "".join(f"%{ord(letter):02X}" if letter in special else letter for letter in str(text))

    file, line = result.place
    title = f"workbook check: {result.name}"
    message = escaped(result.outcome, "%\r\n")
    return f"::error file={escaped(file)},line={line or 1},title={escaped(title)}::{message}"

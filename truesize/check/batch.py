"""Many checks, listed in a TOML file: read it, run them on all cores, and lay out the results."""

import os
import sys
import threading
import time
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

import psutil

from truesize.check.arguments import DEFAULTS, from_table
from truesize.check.report import VERDICTS, NoReport, Report, attempt
from truesize.check.request import LAUNCHER, OPTIONS_OF, Request
from truesize.code import Code
from truesize.engine.worker.parent import Worker
from truesize.errors import CompileError, InputError

BYTES_PER_JOB = 2 * 2**30


@dataclass(frozen=True)
class Result:
    name: str
    request: Request
    report: Report | NoReport

    @property
    def place(self) -> tuple[str, int | None]:
        """A path from the working folder, and a line."""
        found = self.report.finding if isinstance(self.report, Report) else None
        if found and found.file and found.file != self.request.path.name and os.path.exists(found.file):
            return os.path.relpath(found.file), found.line
        is_in_the_file = found and found.file in (None, self.request.path.name)
        return os.path.relpath(self.request.path), found.line if found and is_in_the_file else None

    def row(self) -> tuple[str, str, str, str]:
        report, (file, line) = self.report, self.place
        place = f"{file}:{line}" if line else file
        if not isinstance(report, Report):
            return self.name, VERDICTS[report.exit_code], "", place
        if report.first_bad_n and report.finding:
            return self.name, report.finding.kind, f"breaks at {report.first_bad_n}", place
        if report.finding:
            return self.name, "unfinished", f"stops at {report.first_unchecked_n}", place
        if report.has_one_size:
            return self.name, "ok", "one size", place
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
    shared = from_table({key: value for key, value in document.items() if key not in tables}, str(path))
    requests = {}
    for name, table in tables.items():
        where = f"{path}, [{name}]"
        own = from_table(table, where)
        if "file" not in shared | own:
            raise InputError(f"{where} names no file.")
        try:
            requests[name] = _request(shared, own, path.parent)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
    return requests


def _request(shared: dict[str, list[str]], own: dict[str, list[str]], base: Path) -> Request:
    """A check's own value replaces a shared one, but its own list adds to a shared list."""
    joined = {key: shared[key] + own[key] for key in shared if key in own and DEFAULTS[key] == []}
    words = shared | own | joined
    way = Request.parse(words["file"] + words.get("call", [])).way
    suitable = {"file", *own, *OPTIONS_OF[way]}
    request = Request.parse([word for key in words if key in suitable for word in words[key]], base)
    request.options()  # to refuse the list before anything runs
    return request


def run(requests: dict[str, Request], jobs: int | None) -> list[Result]:
    runners, order = _runners(requests), list(requests)

    def run_one(name: str) -> tuple[Result, float]:
        started, report = time.monotonic(), attempt(runners[name])
        return Result(name, requests[name], report), time.monotonic() - started

    affordable = max(1, psutil.virtual_memory().available // BYTES_PER_JOB)
    results = []
    with ThreadPool(min(jobs or min(os.cpu_count() or 1, affordable), len(order))) as pool:
        for result, seconds in pool.imap_unordered(run_one, runners):
            results.append(result)
            verdict = VERDICTS[result.report.exit_code]
            print(f"[{len(results)}/{len(order)}] {result.name}: {verdict}, {seconds:.1f} s", file=sys.stderr)
    return sorted(results, key=lambda result: order.index(result.name))


def _runners(requests: dict[str, Request]) -> dict[str, Callable[[], Report]]:
    """One check of each file comes first, so that no core waits for a compile that another has begun."""
    groups: dict[str, dict[str, Request]] = {}
    for name, it in requests.items():
        compiled = (
            it.path,
            it.link,
            it.include,
            it.define,
            it.undefine,
            it.std,
            it.arch,
            it.compile_commands,
        )
        groups.setdefault(repr(compiled if it.way == LAUNCHER else name), {})[name] = it
    turns = []
    for group in groups.values():
        shared = _SharedCompile(group)
        for turn, (name, request) in enumerate(group.items()):
            runner = partial(shared.run, name) if request.way == LAUNCHER else partial(_alone, request)
            turns.append((turn, name, runner))
    return {name: runner for _, name, runner in sorted(turns, key=lambda entry: entry[0])}


def _alone(request: Request) -> Report:
    with Worker(keep_warm=False) as worker:
        return request.run(worker)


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
    return min((result.report.exit_code for result in results), key=list(VERDICTS).index)


def table(results: list[Result]) -> str:
    """The report of each check that did not pass, what the others left out, and then a row for each."""
    rows = [("check", "result", "n", "place"), *(result.row() for result in results)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    failed = [f"{result.name}: {result.report}" for result in results if result.report.exit_code]
    passed = [(it.name, it.report) for it in results if isinstance(it.report, Report) and it.report.right]
    caveats = "\n".join(
        f"{name}: {line}" for name, report in passed for line in report.notes + report.caveats
    )
    return "\n\n".join(
        [
            *failed,
            *filter(None, [caveats]),
            "\n".join(lines),
            f"{len(results) - len(failed)} of {len(results)} passed.",
        ]
    )


def annotation(result: Result) -> str:
    """A command that makes GitHub show the report beside its line."""

    def escaped(text: object, special: str = "%\r\n:,") -> str:
        return "".join(f"%{ord(letter):02X}" if letter in special else letter for letter in str(text))

    file, line = result.place
    title = f"workbook check: {result.name}"
    message = escaped(result.report, "%\r\n")
    return f"::error file={escaped(file)},line={line or 1},title={escaped(title)}::{message}"

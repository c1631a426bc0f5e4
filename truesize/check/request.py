"""One check, as a command line or a table of checks.toml asks for it, and the language that answers it."""

import argparse
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from truesize.check.arguments import DEFAULTS, PARSER, SHORT_NAMES, spelled
from truesize.check.cuda import plan_subject
from truesize.check.cuda.plan import Plan
from truesize.check.instrument import flags
from truesize.check.instrument.flags import Flags
from truesize.check.options import DEFAULT_MAX_N, TRITON_MAX_GIB, Options
from truesize.check.report import Report
from truesize.code import Code, Kernel
from truesize.engine import device
from truesize.engine.worker.parent import Worker
from truesize.errors import InputError
from truesize.sizes import parse_size

if TYPE_CHECKING:  # a lone kernel should not wait for these imports
    from truesize.check.launchers.build_launchers import Launchers

FILE_BYTES_LIMIT = 2**20
COMPILING = {"include", "define", "undefine", "std", "arch", "compile_commands"}
OPTIONS_OF = {
    "a Python file": {"max_n", "min_n", "call", "kernel", "max_gib", "all"},
    "a CUDA file with --call": {"max_n", "min_n", "call", "link", "max_gib", "all", *COMPILING},
    "--grid, --block and --args": {
        "max_n",
        "min_n",
        "kernel",
        "grid",
        "block",
        "args",
        "shared",
        "constant",
        *COMPILING,
    },
}
TRITON, LAUNCHER, KERNEL = OPTIONS_OF


class Request(argparse.Namespace):
    """It has an attribute for each option in arguments.py."""

    base: Path  # where its paths start from

    @classmethod
    def parse(cls, arguments: list[str], base: Path = Path()) -> "Request":
        request, others = PARSER.parse_known_args(arguments, cls(base=base))
        if others:
            raise InputError(f"unknown arguments: {' '.join(others)}. Put quotes around a list with spaces.")
        return request

    @property
    def given(self) -> list[str]:
        return [key for key, default in DEFAULTS.items() if key != "file" and getattr(self, key) != default]

    @property
    def path(self) -> Path:
        return self.base / self.file

    @property
    def way(self) -> str:
        return TRITON if self.path.suffix.lower() == ".py" else KERNEL if self.call is None else LAUNCHER

    def options(self) -> Options:
        """Raises if what was given is wrong, or does not go together."""
        for key in self.given:
            if key not in OPTIONS_OF[self.way]:
                raise InputError(f"{spelled(key)} does not go with {self.way}.")
        absent = [f"--{name}" for name in ("grid", "block", "args") if getattr(self, name) is None]
        if self.way == KERNEL and absent:
            raise InputError(
                f"Describe the launch: give {', '.join(absent)}, or call a launcher with --call."
            )
        max_n = DEFAULT_MAX_N if self.max_n is None else parse_size(self.max_n)
        usual_gib = TRITON_MAX_GIB if self.way == TRITON else math.inf
        max_gib = usual_gib if self.max_gib is None else self.max_gib
        return Options(max_n, max_gib, self.kernel, self.all, parse_size(self.min_n or "1"))

    def run(self, worker: Worker = device.cpu_worker) -> Report:
        options = self.options()
        if self.way == LAUNCHER:
            return self.run_call(lambda: self.launchers([Code(self.call, "--call")]), 0)
        if self.way == TRITON:
            from truesize.check.triton.check import check_file

            return check_file(self.path, self.call, options)
        plan = Plan(
            read_kernel(self.path),
            self.kernel,
            self.grid,
            self.block,
            self.args,
            self.shared or "0",
            tuple(self.constant),
        )
        return plan_subject.check(plan, options, self.flags(self.path), worker)

    def launchers(self, calls: list[Code]) -> "Launchers":
        from truesize.check.launchers.build_launchers import build_launchers

        file, linked = read_kernel(self.path), [Path(os.path.abspath(self.base / name)) for name in self.link]
        for path in linked:
            read_kernel(path)  # to refuse it as the main file would be
        with_flags = [(path, self.flags(path)) for path in linked]
        return build_launchers(file, calls, self.flags(self.path), with_flags)

    def run_call(self, build: Callable[[], "Launchers"], call: int) -> Report:
        from truesize.check.launchers import call_subject

        return call_subject.check(build, call, self.options())

    def flags(self, path: Path) -> Flags:
        pairs = [("-iquote", os.path.dirname(os.path.abspath(path)))]
        pairs += [(short, value) for key, short in SHORT_NAMES.items() for value in getattr(self, key)]
        pairs += [("-std=", self.std)] if self.std else []
        pairs += [("-arch", flags.arch_named(self.arch))] if self.arch else []
        database = self.base / self.compile_commands if self.compile_commands else None
        return flags.recorded(path, database) + flags.given(pairs, self.base)


def read_kernel(path: Path) -> Kernel:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(FILE_BYTES_LIMIT + 1)
    if len(text.encode()) > FILE_BYTES_LIMIT:
        raise InputError(f"{path} is over the limit of 1 MiB. Check a small file that includes it.")
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. If it is UTF-16, save it as UTF-8.")
    return Kernel(text, path.name, path.parent)

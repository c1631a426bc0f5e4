"""One check, as a command line or a table of checks.toml asks for it, and the language that answers it."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING

from truesize.check.cuda import plan_subject
from truesize.check.cuda.plan import Plan
from truesize.check.instrument import flags
from truesize.check.instrument.flags import Flags
from truesize.check.report import Report
from truesize.check.search import validate_max_n
from truesize.code import Code, Kernel
from truesize.engine import device
from truesize.engine.worker.parent import Worker
from truesize.errors import InputError
from truesize.sizes import parse_size

if TYPE_CHECKING:  # a lone kernel should not wait for these imports
    from truesize.check.launchers.build_launchers import Launchers

FILE_BYTES_LIMIT = 2**20
COMPILING = {"include", "define", "undefine", "std", "compile_commands"}
OPTIONS_OF = {
    "a Python file": {"call", "kernel", "max_gib", "all"},
    "a CUDA file with --call": {"call", "link", "max_gib", "all", *COMPILING},
    "--grid, --block and --args": {"kernel", "grid", "block", "args", "shared", *COMPILING},
}
TRITON, LAUNCHER, KERNEL = OPTIONS_OF
SHORT_NAMES = {"include": "-I", "define": "-D", "undefine": "-U"}


@dataclass(frozen=True)
class Request:
    file: str
    base: Path = Path()  # where its paths start from
    max_n: str = "2**34"
    kernel: str | None = None
    grid: str | None = None
    block: str | None = None
    args: str | None = None
    shared: str | None = None
    call: str | None = None
    link: list[str] = field(default_factory=list)
    include: list[str] = field(default_factory=list)
    define: list[str] = field(default_factory=list)
    undefine: list[str] = field(default_factory=list)
    std: str | None = None
    compile_commands: str | None = None
    max_gib: float | None = None
    all: bool = False

    @property
    def path(self) -> Path:
        return self.base / self.file

    @property
    def way(self) -> str:
        return TRITON if self.path.suffix.lower() == ".py" else KERNEL if self.call is None else LAUNCHER

    def validate(self) -> None:
        validate_max_n(parse_size(self.max_n))
        for option in fields(self)[3:]:
            value = getattr(self, option.name)
            if value not in (None, []) and value is not False and option.name not in OPTIONS_OF[self.way]:
                name = SHORT_NAMES.get(option.name, "--" + option.name.replace("_", "-"))
                raise InputError(f"{name} does not go with {self.way}.")
        absent = [f"--{name}" for name in ("grid", "block", "args") if getattr(self, name) is None]
        if self.way == KERNEL and absent:
            raise InputError(
                f"Describe the launch: give {', '.join(absent)}, or call a launcher with --call."
            )
        if self.max_gib is not None and not self.max_gib > 0:
            raise InputError(f"--max-gib must be above 0, not {self.max_gib}.")

    def run(self, worker: Worker = device.cpu_worker) -> Report:
        self.validate()
        if self.way == LAUNCHER:
            return self.run_call(lambda: self.launchers([Code(self.call or "", "--call")]), 0)
        if self.way == TRITON:
            from truesize.check.triton.check import DEFAULT_MAX_GIB, check_file

            max_gib = self.max_gib or DEFAULT_MAX_GIB
            return check_file(self.path, self.call, parse_size(self.max_n), max_gib, self.kernel, self.all)
        launch = (self.grid or "", self.block or "", self.args or "", self.shared or "0")
        plan = Plan(read_kernel(self.path), self.kernel, *launch)
        return plan_subject.check(plan, parse_size(self.max_n), self.flags(self.path), worker)

    def launchers(self, calls: list[Code]) -> "Launchers":
        from truesize.check.launchers.build_launchers import build_launchers

        file, linked = read_kernel(self.path), [Path(os.path.abspath(self.base / name)) for name in self.link]
        for path in linked:
            read_kernel(path)  # to refuse it as the main file would be
        return build_launchers(
            file, calls, self.flags(self.path), [(path, self.flags(path)) for path in linked]
        )

    def run_call(self, build: Callable[[], "Launchers"], call: int) -> Report:
        from truesize.check.launchers import call_subject

        return call_subject.check(build, call, parse_size(self.max_n), self.max_gib, self.all)

    def flags(self, path: Path) -> Flags:
        pairs = [("-iquote", os.path.dirname(os.path.abspath(path)))]
        pairs += [(short, value) for name, short in SHORT_NAMES.items() for value in getattr(self, name)]
        pairs += [("-std=", self.std)] if self.std else []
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

"""The command line: `workbook lab` and `workbook check`."""

import argparse
import json
import os
import sys
from pathlib import Path
from typing import NoReturn

from workbook.check import search
from workbook.check.cuda.plan import Plan
from workbook.check.report import UNFINISHED, UNUSABLE
from workbook.classroom import lab
from workbook.code import Kernel
from workbook.errors import CompileError, InputError, WorkbookError
from workbook.sizes import parse_size

FILE_BYTES_LIMIT = 2**20
EXAMPLE = """example:
  workbook check softmax.cu --grid "cdiv(n, 4)" --block "32, 4" --args "float32[n*1000], n, 1000"

exit status: 0 nothing found, 1 a fault, 2 unusable input, 3 could not finish"""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}\n{self.format_usage().rstrip()}")


def parser() -> Parser:
    top = Parser(prog="workbook", description="How GPU code breaks at integer limits.")
    commands = top.add_subparsers(dest="command", required=True)
    start = commands.add_parser("lab", help="copy the notebooks to a folder, and open JupyterLab there")
    start.add_argument(
        "folder", nargs="?", default="overflow-notebooks", metavar="FOLDER", help="default: %(default)s"
    )
    start.add_argument("--copy-only", action="store_true", help="do not start JupyterLab")
    start.epilog = "Options after FOLDER, such as --no-browser, go to JupyterLab."

    check = commands.add_parser(
        "check",
        help="find the first size n that breaks a CUDA kernel",
        epilog=EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    check.add_argument("file", metavar="FILE", help="CUDA source, up to 1 MiB")
    check.add_argument(
        "--kernel", metavar="NAME", help="a kernel or a template instance, if there is a choice"
    )
    check.add_argument("--grid", required=True, metavar="EXPRS", help="one to three expressions in n")
    check.add_argument("--block", required=True, metavar="EXPRS", help="likewise")
    check.add_argument(
        "--args", required=True, help="scalars, and buffers such as float32[n] or int32[n]=arange"
    )
    check.add_argument(
        "--shared", default="0", metavar="EXPR", help="bytes of dynamic shared memory, to check its bounds"
    )
    check.add_argument("--max-n", default="2**34", metavar="N", help="default: %(default)s")
    check.add_argument("--json", action="store_true", help="print one JSON object")
    return top


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        options, extra = parser().parse_known_args(arguments)
        if options.command == "lab":
            return lab.start(Path(options.folder).expanduser(), extra, options.copy_only)
        if extra:
            raise InputError(f"unknown arguments: {' '.join(extra)}. Put quotes around a list with spaces.")
        return check(options)
    except (WorkbookError, OSError) as error:
        is_unusable = isinstance(error, InputError | CompileError | OSError)
        message = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else str(error)
        if "--json" in arguments:
            kind = "unusable" if is_unusable else "unfinished"
            print(json.dumps({"first_bad_n": None, "line": None, "kind": kind, "message": message}))
        print(f"workbook: {message}", file=sys.stderr)
        return UNUSABLE if is_unusable else UNFINISHED
    except KeyboardInterrupt:
        return UNFINISHED


def check(options: argparse.Namespace) -> int:
    path = Path(options.file)
    plan = Plan(read_kernel(path), options.kernel, options.grid, options.block, options.args, options.shared)
    report = search.check(plan, parse_size(options.max_n), Path(os.path.abspath(path)).parent)
    text = json.dumps(report.as_json()) if options.json else f"{path.name}: {report}"
    print(text.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding))
    return report.exit_code


def read_kernel(path: Path) -> Kernel:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(FILE_BYTES_LIMIT + 1)
    if len(text.encode()) > FILE_BYTES_LIMIT:
        raise InputError(
            f"{path} is over the limit of 1 MiB. Copy the kernel and its helpers to a smaller file."
        )
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. If it is UTF-16, save it as UTF-8.")
    return Kernel(text, path.name)

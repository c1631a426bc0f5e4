"""`workbook check`: its options, and how it prints a report."""

import argparse
import json
import os
import sys
from pathlib import Path
from typing import Any

from workbook.check.cuda import plan_subject
from workbook.check.cuda.plan import Plan
from workbook.code import Kernel
from workbook.errors import InputError
from workbook.sizes import parse_size

FILE_BYTES_LIMIT = 2**20
EXAMPLE = """example:
  workbook check softmax.cu --grid "cdiv(n, 4)" --block "32, 4" --args "float32[n*1000], n, 1000"

exit status: 0 nothing found, 1 a fault, 2 unusable input, 3 could not finish"""


def add_to(commands: Any) -> None:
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
    check.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    path = Path(options.file)
    plan = Plan(read_kernel(path), options.kernel, options.grid, options.block, options.args, options.shared)
    report = plan_subject.check(plan, parse_size(options.max_n), Path(os.path.abspath(path)).parent)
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

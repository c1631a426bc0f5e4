"""`workbook check`: its options, and how it prints a report."""

import argparse
import json
import sys
from pathlib import Path
from typing import NoReturn

from truesize.check import batch
from truesize.check.report import UNFINISHED, UNUSABLE
from truesize.check.request import Request
from truesize.errors import CompileError, InputError, WorkbookError

EXAMPLES = """examples:
  workbook check softmax.cu --grid "cdiv(n, 4)" --block "32, 4" --args "float32[n*1000], n, 1000"
  workbook check rows.cu -I include --call 'scale_rows(wb::buffer<float>(n * 4096), n, 4096);'
  workbook check ops.cu --call 'scale(wb::tensor({n, 4096}, at::kHalf));'
  workbook check softmax.py
  workbook check checks.toml

A launcher and a Python file are executed, so check only code that you would run.
exit status: 0 nothing found, 1 a fault, 2 unusable input, 3 could not finish"""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}\n{self.format_usage().rstrip()}")


def check_command(arguments: list[str]) -> int:
    """Run `workbook check` with these arguments, and give its exit status."""
    try:
        options, others = parser().parse_known_args(arguments)
        if others:
            raise InputError(f"unknown arguments: {' '.join(others)}. Put quotes around a list with spaces.")
        return run(options)
    except (WorkbookError, OSError) as error:
        is_unusable = isinstance(error, InputError | CompileError | OSError)
        message = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else str(error)
        if "--json" in arguments:
            kind = "unusable" if is_unusable else "unfinished"
            nothing_found = dict.fromkeys(["first_bad_n", "file", "line"])
            print(json.dumps({**nothing_found, "kind": kind, "message": message}))
        print(f"workbook: {message}", file=sys.stderr)
        return UNUSABLE if is_unusable else UNFINISHED


def parser() -> Parser:
    check = Parser(
        prog="workbook check",
        description="Find the first size n that breaks a CUDA or Triton kernel.",
        usage="%(prog)s FILE [options]",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = check.add_argument
    add("file", metavar="FILE", help="CUDA source, Python that calls Triton, or a .toml list of checks")
    add("--max-n", metavar="N", help="the largest size to try; default: 2**34")
    add("--json", action="store_true", help="print one JSON object")
    add("--github", action="store_true", help="also print annotations for GitHub Actions")
    add("--jobs", type=int, metavar="COUNT", help="checks of a .toml to run at once; default: all cores")

    add = check.add_argument_group("a kernel").add_argument
    add("--kernel", metavar="NAME", help="a kernel or a template instance, if there is a choice")
    add("--grid", metavar="EXPRS", help="one to three expressions in n")
    add("--block", metavar="EXPRS", help="likewise")
    add("--args", help="scalars, and buffers such as float32[n] or int32[n]=arange")
    add("--shared", metavar="EXPR", help="bytes of dynamic shared memory, to check its bounds")

    add = check.add_argument_group("a launcher, or a Triton call").add_argument
    add(
        "--call", metavar="CODE", help="C++ statements that use n; in Python, a function of n (default: call)"
    )
    add("--link", action="append", metavar="FILE", help="another source file that the launcher needs")
    add("--max-gib", type=float, metavar="GIB", help="end the search where the buffers pass this")
    add("--all", action="store_true", default=None, help="report the first fault of every kernel")

    add = check.add_argument_group("compiling CUDA").add_argument
    add("-I", dest="include", action="append", metavar="FOLDER", help="a folder of headers")
    add("-D", dest="define", action="append", metavar="NAME[=VALUE]", help="define a macro")
    add("-U", dest="undefine", action="append", metavar="NAME", help="undefine one")
    add("--std", "-std", metavar="STANDARD", help="default: c++20")
    add("-p", "--compile-commands", metavar="PATH", help="compile_commands.json, if not in a folder above")
    return check


def run(options: argparse.Namespace) -> int:
    given = {key: value for key in batch.KEYS if (value := getattr(options, key)) is not None}
    path = Path(options.file)
    if path.suffix.lower() != ".toml":
        request = Request(**given)
        results = [batch.Result(path.name, request, request.run())]
        summary, text = results[0].as_json(), f"{path.name}: {results[0].outcome}"
    else:
        if misplaced := sorted(given.keys() - {"file"}):
            raise InputError(f"With {path.name}, set {', '.join(misplaced)} in that file.")
        if options.jobs is not None and options.jobs < 1:
            raise InputError(f"--jobs must be 1 or more, not {options.jobs}.")
        results = batch.run(batch.read(path), options.jobs)
        summary, text = {result.name: result.as_json() for result in results}, batch.table(results)
    _show(json.dumps(summary) if options.json else text)
    for result in results:
        if options.github and result.exit_code:
            print(batch.annotation(result), file=sys.stderr if options.json else sys.stdout)
    return batch.exit_code(results)


def _show(text: str) -> None:
    print(text.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding))

"""The options of `workbook check`. A table of checks.toml becomes a command line, for the same parser."""

import argparse
import difflib
import os
from typing import Any, NoReturn

from truesize.errors import InputError

SHORT_NAMES = {"include": "-I", "define": "-D", "undefine": "-U"}
FOR_THE_WHOLE_RUN = ("json", "github", "jobs")
JOINED_BY_COMMAS = ("grid", "block", "args")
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
    add("--min-n", metavar="N", help="fail if the code refuses sizes, or the search ends, below this")
    add("--json", action="store_true", help="print one JSON object")
    add("--github", action="store_true", help="also print annotations for GitHub Actions")
    add("--jobs", type=int, metavar="COUNT", help="checks of a .toml to run at once; default: all cores")

    add = check.add_argument_group("a kernel").add_argument
    add("--kernel", metavar="NAME", help="a kernel or a template instance, if there is a choice")
    add("--grid", metavar="EXPRS", help="one to three expressions in n")
    add("--block", metavar="EXPRS", help="likewise")
    add("--args", help="scalars, and buffers such as float32[n] or int32[n]=arange")
    add("--shared", metavar="EXPR", help="bytes of dynamic shared memory, to check its bounds")
    add("--constant", action="append", default=[], metavar="NAME=VALUES", help="set a __constant__")

    add = check.add_argument_group("a launcher, or a Triton call").add_argument
    add(
        "--call", metavar="CODE", help="C++ statements that use n; in Python, a function of n (default: call)"
    )
    add(
        "--link",
        action="append",
        default=[],
        metavar="FILE",
        help="another source file that the launcher needs",
    )
    add("--max-gib", type=float, metavar="GIB", help="end the search where the buffers pass this")
    add("--all", action="store_true", help="report the first fault of every kernel")

    add = check.add_argument_group("compiling CUDA").add_argument
    add("-I", dest="include", action="append", default=[], metavar="FOLDER", help="a folder of headers")
    add("-D", dest="define", action="append", default=[], metavar="NAME[=VALUE]", help="define a macro")
    add("-U", dest="undefine", action="append", default=[], metavar="NAME", help="undefine one")
    add("--std", "-std", metavar="STANDARD", help="default: c++20")
    add("--arch", "-arch", metavar="sm_NN", help="the card to compile for; default: the build's, or sm_80")
    add("-p", "--compile-commands", metavar="PATH", help="compile_commands.json, if not in a folder above")
    return check


PARSER = parser()
# The options of one check. A list is one that may be repeated, and False is a switch.
DEFAULTS = {
    key: value for key, value in vars(PARSER.parse_args([""])).items() if key not in FOR_THE_WHOLE_RUN
}


def spelled(key: str) -> str:
    return SHORT_NAMES.get(key, "--" + key.replace("_", "-"))


def from_table(table: dict[str, Any], where: str) -> dict[str, list[str]]:
    """For each option that a table sets, its words on a command line."""
    words = {}
    for written, value in table.items():
        key = written.replace("-", "_")
        if key not in DEFAULTS:
            close = difflib.get_close_matches(key, DEFAULTS, 1)
            hint = f"Did you mean {close[0]}?" if close else f"The keys are {', '.join(DEFAULTS)}."
            raise InputError(f"{where} has the unknown key {written!r}. {hint}")
        found = _words(key, value)
        if found is None:
            raise InputError(f"{where}: {written} cannot be {value!r:.60}.")
        words[key] = found
    return words


def _words(key: str, value: Any) -> list[str] | None:
    """None if the option does not take this type."""
    items = value if isinstance(value, list) else [value]
    if DEFAULTS[key] is False:
        return None if not isinstance(value, bool) else [spelled(key)] if value else []
    if DEFAULTS[key] == []:
        return [f"{spelled(key)}={item}" for item in items] if set(map(type, items)) <= {str} else None
    if not set(map(type, items)) <= {str, int, float} or (items is value and key not in JOINED_BY_COMMAS):
        return None
    text = ", ".join(map(str, items))
    return [os.path.join(".", text) if key == "file" else f"{spelled(key)}={text}"]  # ./-x.cu is no option

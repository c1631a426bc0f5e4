"""The command line. Each command adds its own options, and a `run` that returns the exit status."""

import argparse
import json
import sys
from typing import NoReturn

from workbook.check.report import UNFINISHED, UNUSABLE
from workbook.errors import CompileError, InputError, WorkbookError


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}\n{self.format_usage().rstrip()}")


def parser() -> Parser:
    # On native Windows these raise an error, which `main` shows without a traceback.
    from workbook.check import command as check_command
    from workbook.classroom import commands as classroom_commands

    top = Parser(prog="workbook", description="How GPU code breaks at integer limits.")
    top.set_defaults(takes_other_options=False)
    commands = top.add_subparsers(dest="command", required=True)
    classroom_commands.add_to(commands)
    check_command.add_to(commands)
    return top


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        options, others = parser().parse_known_args(arguments)
        if others and not options.takes_other_options:
            raise InputError(f"unknown arguments: {' '.join(others)}. Put quotes around a list with spaces.")
        options.others = others
        return options.run(options)
    except (WorkbookError, OSError) as error:
        is_unusable = isinstance(error, InputError | CompileError | OSError)
        message = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else str(error)
        if "--json" in arguments:
            kind = "unusable" if is_unusable else "unfinished"
            nothing_found = dict.fromkeys(["first_bad_n", "file", "line"])
            print(json.dumps({**nothing_found, "kind": kind, "message": message}))
        print(f"workbook: {message}", file=sys.stderr)
        return UNUSABLE if is_unusable else UNFINISHED
    except KeyboardInterrupt:
        return UNFINISHED

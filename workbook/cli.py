"""The command line: `check` is the library's, and the other commands are for a class."""

import argparse
import sys

import truesize
from truesize import InputError, WorkbookError

UNUSABLE, UNFINISHED = 2, 3


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        if arguments[:1] == ["check"]:
            return truesize.check_command(arguments[1:])
        return _run_for_a_class(arguments)
    except OSError as error:
        print(f"workbook: {error.filename}: {error.strerror}", file=sys.stderr)
        return UNUSABLE
    except WorkbookError as error:
        print(f"workbook: {error}", file=sys.stderr)
        return UNUSABLE if isinstance(error, InputError) else UNFINISHED
    except KeyboardInterrupt:
        return UNFINISHED


def _run_for_a_class(arguments: list[str]) -> int:
    from workbook.classroom import commands  # a check should not wait for this

    parser = argparse.ArgumentParser(prog="workbook", description="How GPU code breaks at integer limits.")
    choices = parser.add_subparsers(dest="command", required=True)
    commands.add_to(choices)
    choices.add_parser("check", help="find the first size n that breaks a CUDA or Triton kernel")
    options, others = parser.parse_known_args(arguments)
    if others and options.command != "lab":  # which hands them to JupyterLab
        raise InputError(f"unknown arguments: {' '.join(others)}. Put quotes around a name with spaces.")
    options.others = others
    return options.run(options)

"""The commands for a class, and their options."""

import argparse
import unicodedata
from pathlib import Path
from typing import Any

from truesize import InputError
from workbook.classroom import lab, notebooks


def add_to(commands: Any) -> None:
    start = commands.add_parser("lab", help="copy the notebooks to a folder, and open JupyterLab there")
    _add_folder(start, default="overflow-notebooks")
    start.add_argument("--student", action="store_true", help="leave out solutions, answers and outputs")
    _add_lesson(start, "copy only this notebook")
    start.add_argument("--copy-only", action="store_true", help="do not start JupyterLab")
    start.epilog = "Options after FOLDER, such as --no-browser, go to JupyterLab."
    start.set_defaults(run=run_lab)

    handout = commands.add_parser(
        "handout", help="write the notebooks as a site with slides that reads offline"
    )
    _add_folder(handout, default="handout")
    _add_lesson(handout, "write only this notebook")
    handout.epilog = "The cells that a slider needs are run, to record its pictures."
    handout.set_defaults(run=run_handout)

    mark = commands.add_parser("mark", help="mark a folder of submitted notebooks; this runs students' code")
    mark.add_argument("folder", metavar="FOLDER", help="a folder or a zip file; those inside it are read too")
    mark.add_argument("--csv", default="marks.csv", metavar="FILE", help="default: %(default)s")
    _add_lesson(mark, "the notebook that you set, needed if it is your own")
    mark.add_argument(
        "--seconds", type=int, default=30, help="processor time for each cell and check; default: %(default)s"
    )
    mark.epilog = "Students' code runs with your rights. Mark in an account or a container kept for that."
    mark.set_defaults(run=run_mark)


def _add_folder(command: argparse.ArgumentParser, default: str) -> None:
    command.add_argument("folder", nargs="?", default=default, metavar="FOLDER", help="default: %(default)s")


def _add_lesson(command: argparse.ArgumentParser, meaning: str) -> None:
    text = f"{meaning}: a number such as 01, homework, or a file; may be repeated"
    command.add_argument("--lesson", action="append", default=[], metavar="NOTEBOOK", help=text)


def run_lab(options: argparse.Namespace) -> int:
    folder = Path(options.folder).expanduser()
    if unicodedata.category(str(folder)[0]) == "Pd":  # a word processor turns -- into a dash
        raise InputError(f"{folder} looks like an option. Type it with two plain hyphens.")
    if options.others:
        lab.refuse_unknown(options.others)
    everything = notebooks.course() if options.student else notebooks.ours()
    originals = notebooks.find(options.lesson) or everything
    lab.copy_to(folder, originals, options.student)
    if not options.copy_only:
        lab.start(folder, originals[0].name, options.others)
    return 0


def run_handout(options: argparse.Namespace) -> int:
    from workbook.classroom import handout  # slow to import, and every command loads this module

    handout.write(Path(options.folder).expanduser(), notebooks.find(options.lesson) or notebooks.course())
    return 0


def run_mark(options: argparse.Namespace) -> int:
    from workbook.classroom import mark  # likewise

    if not 1 <= options.seconds <= 3600:
        raise InputError(f"--seconds must be from 1 to 3600, not {options.seconds}.")
    folder, table = Path(options.folder).expanduser(), Path(options.csv).expanduser()
    mark.mark(folder, table, notebooks.find(options.lesson), options.seconds)
    return 0

"""The commands for a class, and their options."""

import argparse
from pathlib import Path
from typing import Any

from workbook.classroom import lab


def add_to(commands: Any) -> None:
    start = commands.add_parser("lab", help="copy the notebooks to a folder, and open JupyterLab there")
    start.add_argument(
        "folder", nargs="?", default="overflow-notebooks", metavar="FOLDER", help="default: %(default)s"
    )
    start.add_argument("--copy-only", action="store_true", help="do not start JupyterLab")
    start.epilog = "Options after FOLDER, such as --no-browser, go to JupyterLab."
    start.set_defaults(run=run_lab, takes_other_options=True)


def run_lab(options: argparse.Namespace) -> int:
    return lab.start(Path(options.folder).expanduser(), options.others, options.copy_only)

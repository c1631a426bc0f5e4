"""Compile a kernel and run it, on the CPU or on a GPU. Knows no widget and no lesson."""

import sys

from truesize.errors import WorkbookError

if sys.platform == "win32":
    raise WorkbookError(
        "The workbook does not run on native Windows. Use WSL2: run `wsl --install`, "
        "then install the workbook inside it."
    )

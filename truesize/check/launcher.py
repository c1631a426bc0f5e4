"""`workbook check --call`, as a function."""

import tempfile
from pathlib import Path

from truesize.check.report import Report
from truesize.check.request import Request


def check_launcher(source: str | Path, call: str, *options: str) -> Report:
    """`source` is CUDA C++, or a file's Path. `options` are the command's others, such as "-Iinclude"."""
    if isinstance(source, Path):
        return Request.parse([str(source), f"--call={call}", *options]).run()
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "launcher.cu")
        file.write_text(source, encoding="utf-8")
        return check_launcher(file, call, *options)

"""Which files are the user's, as opposed to torch's, Triton's and the checker's own."""

import importlib.util
import os
import sys
from pathlib import Path

from truesize.check.triton.ttir import Place

SPECS = [importlib.util.find_spec(name) for name in ("torch", "triton")]
PLUMBING = (
    *(os.path.dirname(spec.origin) + os.sep for spec in SPECS if spec and spec.origin),
    *(str(Path(__file__).parents[3] / package) + os.sep for package in ("truesize", "workbook")),
    "<frozen ",
)


def is_the_users(file: str) -> bool:
    """A library that the user calls counts as theirs."""
    return not file.startswith(PLUMBING)


def caller() -> Place | None:
    """The user's line that is running now. A library's own kind of autotuner is passed over."""
    frame = sys._getframe()
    while frame := frame.f_back:  # type: ignore[assignment]
        is_a_tuner = frame.f_code.co_name == "run" and "grid" in frame.f_locals.get("kwargs", ())
        if is_the_users(frame.f_code.co_filename) and not is_a_tuner:
            return Place(frame.f_code.co_filename, frame.f_lineno)
    return None

"""The Overflow Workbook. Importing it in a notebook adds %%kernel, %%cpp, %%wgsl and %%isolated."""

import importlib
import sys
from typing import Any

# Each name is imported on first use, so that workers and the command line start quickly.
_NAMES_IN = {
    "truesize": ["Kernel", "Buffer", "Each", "Launch", "cdiv", "run", "WorkbookError", "Crash"],
    "workbook.display.reports": ["trace", "check_kernel", "check_launcher", "check_triton"],
    "workbook.display.assembly": ["assembly"],
    "workbook.display.text": ["diff", "show"],
    "workbook.display.explore": ["explore"],
    "workbook.display.size": ["Size"],
    "workbook.display.exercise": ["exercise"],
}
_HOMES = {name: module for module, names in _NAMES_IN.items() for name in names}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"workbook has no {name!r}. It has: {', '.join(__all__)}.")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: Any) -> None:
    importlib.import_module("workbook.display.magics").register(shell)


if sys.modules.get("IPython") and (_shell := sys.modules["IPython"].get_ipython()):
    load_ipython_extension(_shell)

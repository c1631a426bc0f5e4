"""The Overflow Workbook. Importing it in a notebook adds the %%kernel, %%cpp and %%isolated magics."""

import importlib
import sys
from typing import Any

# Each name is imported on first use, so that workers and the command line start quickly.
_HOMES = {
    "Kernel": "code",
    "Buffer": "launch",
    "Each": "launch",
    "Launch": "launch",
    "cdiv": "launch",
    "run": "engine.device",
    "WorkbookError": "errors",
    "Crash": "errors",
    "trace": "display.reports",
    "check_kernel": "display.reports",
    "check_triton": "display.triton",
    "diff": "display.text",
    "show": "display.text",
    "explore": "display.explore",
    "Size": "display.size",
    "exercise": "display.exercise",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"workbook has no {name!r}. It has: {', '.join(__all__)}.")
    return getattr(importlib.import_module(f"workbook.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: Any) -> None:
    importlib.import_module("workbook.display.magics").register(shell)


if "IPython" in sys.modules and (_shell := sys.modules["IPython"].get_ipython()):
    load_ipython_extension(_shell)
